package stall

import (
	"baton/internal/testenv/expect"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// pipes is a listener whose connections have no buffers, and need no network.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, isOpen := <-p; isOpen {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error {
	close(p)
	return nil
}

func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

// inBothVersions runs a test under a false clock, with HTTP/1 and with HTTP/2. Serve returns a client of a guarded handler.
func inBothVersions(t *testing.T, test func(t *testing.T, serve func(http.HandlerFunc) *http.Client)) {
	for _, version := range []string{"1", "2"} {
		t.Run(version, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var protocols http.Protocols
				protocols.SetHTTP1(version == "1")
				protocols.SetUnencryptedHTTP2(version == "2")
				test(t, func(handle http.HandlerFunc) *http.Client { return serveOverPipes(t, &protocols, handle) })
			})
		})
	}
}

func serveOverPipes(t *testing.T, protocols *http.Protocols, handler http.Handler) *http.Client {
	listener := make(pipes)
	guard := NewGuard(DefaultTimeout, slog.New(slog.DiscardHandler))
	server := &http.Server{Handler: guard.Watch(handler), Protocols: protocols}
	go server.Serve(listener) //nolint:errcheck // It ends with the test.
	transport := &http.Transport{
		Protocols: protocols,
		HTTP2:     &http.HTTP2Config{MaxReceiveBufferPerStream: pieceSize},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			listener <- far
			return near, nil
		},
	}
	t.Cleanup(func() {
		expect.NoError(t, server.Close())
		transport.CloseIdleConnections()
		time.Sleep(time.Hour) // Every timer runs out.
	})
	return &http.Client{Transport: transport}
}

func request(t *testing.T, client *http.Client, body io.Reader) io.Reader {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://server/", body)
	expect.NoError(t, err)
	response, err := client.Do(r)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response.Body
}

// sending returns a handler that writes some bytes at once, and passes on how that ended.
func sending(size int, ended chan<- error) http.HandlerFunc {
	data := make([]byte, size)
	return func(w http.ResponseWriter, _ *http.Request) {
		_, err := w.Write(data)
		ended <- err
	}
}

func TestAReaderIsDroppedOnlyIfItStops(t *testing.T) {
	inBothVersions(t, func(t *testing.T, serve func(http.HandlerFunc) *http.Client) {
		const pieces = 10
		ended := make(chan error, 1)
		client := serve(sending(pieces*pieceSize, ended))

		slow := request(t, client, nil)
		for range pieces {
			time.Sleep(DefaultTimeout / 3)
			_, err := io.CopyN(io.Discard, slow, pieceSize)
			expect.NoError(t, err)
		}
		expect.NoError(t, <-ended)

		began := time.Now()
		request(t, client, nil)
		expect.Equal(t, true, <-ended != nil)
		expect.Equal(t, DefaultTimeout, time.Since(began))
	})
}

func TestASenderIsDroppedOnlyIfItStops(t *testing.T) {
	inBothVersions(t, func(t *testing.T, serve func(http.HandlerFunc) *http.Client) {
		received := make(chan string, 1)
		client := serve(func(_ http.ResponseWriter, r *http.Request) {
			text, err := io.ReadAll(r.Body)
			expect.Equal(t, true, errors.Is(err, os.ErrDeadlineExceeded))
			received <- string(text)
		})
		body, sender := io.Pipe()
		go func() {
			for range 5 {
				time.Sleep(DefaultTimeout / 2)
				_, _ = sender.Write([]byte("x"))
			}
			time.Sleep(2 * DefaultTimeout)
			_ = sender.Close()
		}()
		request(t, client, body)
		expect.Equal(t, "xxxxx", <-received)
	})
}

func TestALongPollAndAQuietStreamLast(t *testing.T) {
	inBothVersions(t, func(t *testing.T, serve func(http.HandlerFunc) *http.Client) {
		client := serve(func(w http.ResponseWriter, r *http.Request) {
			asked, _ := io.ReadAll(r.Body)
			for range 2 {
				time.Sleep(10 * DefaultTimeout)
				expect.NoError(t, r.Context().Err())
				_, _ = w.Write(asked)
				expect.NoError(t, http.NewResponseController(w).Flush())
			}
		})
		answer, err := io.ReadAll(request(t, client, strings.NewReader("news")))
		expect.NoError(t, err)
		expect.Equal(t, "newsnews", string(answer))
	})
}

func TestWhatWaitsForReadersStaysWithinItsBudgets(t *testing.T) {
	inBothVersions(t, func(t *testing.T, serve func(http.HandlerFunc) *http.Client) {
		const readers, size = 20, 10 << 20
		ended := make(chan error, readers+1)
		client := serve(sending(size, ended))
		for range readers {
			request(t, client, nil)
			time.Sleep(time.Millisecond)
		}
		synctest.Wait()
		expect.Equal(t, hardBudget/(size+baseSize), readers-len(ended))

		time.Sleep(shortTimeout)
		request(t, client, nil)
		synctest.Wait()
		expect.Equal(t, softBudget/(size+baseSize), readers+1-len(ended))
	})
}
