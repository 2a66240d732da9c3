package kube

import (
	"baton/internal/base/notify"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
)

// request begins a request for a resource of the namespace: for the one with a name, or for all if name is empty.
func (c *Cluster) request(verb, resource, name string) *rest.Request {
	r := c.client.Verb(verb).Namespace(c.Namespace).Resource(resource)
	if name != "" {
		r = r.Name(name)
	}
	return r
}

// list reads the resources of the namespace that match the options.
func (c *Cluster) list(ctx context.Context, resource string, options *meta.ListOptions, into runtime.Object) error {
	return do(ctx, c.request(http.MethodGet, resource, "").VersionedParams(options, c.codec), into)
}

// patch begins a request that changes one resource of the namespace.
func (c *Cluster) patch(kind types.PatchType, resource, name string) *rest.Request {
	return c.client.Patch(kind).Namespace(c.Namespace).Resource(resource).Name(name)
}

// do sends a request, and decodes the answer unless into is nil.
func do(ctx context.Context, r *rest.Request, into runtime.Object) error {
	ctx, done := context.WithTimeout(ctx, requestTimeout)
	defer done()
	answer := r.Do(ctx)
	if into == nil {
		return answer.Error()
	}
	return answer.Into(into)
}

// isAway reports whether an error is of an API server that may answer later, and not of one that has refused.
func isAway(err error) bool {
	if err == nil {
		return false
	}
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return true
	}
	code := refusal.ErrStatus.Code
	return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests
}

// patiently repeats a request, which must be safe to repeat, while the API server is away.
func patiently(ctx context.Context, request func() error) error {
	for {
		err := request()
		if !isAway(err) || !notify.Sleep(ctx, retryPause) {
			return err
		}
	}
}

// create makes a resource, and decodes the result unless into is nil.
func (c *Cluster) create(ctx context.Context, resource string, object, into runtime.Object, name string) error {
	return patiently(ctx, func() error {
		// If the request were given up half-way, the resource could be made after it has been deleted.
		err := do(context.WithoutCancel(ctx), c.request(http.MethodPost, resource, "").Body(object), into)
		if !apierrors.IsAlreadyExists(err) {
			return err
		}
		// The name is random, so an earlier request made the resource, and only its answer was lost.
		if into == nil {
			return nil
		}
		return do(ctx, c.request(http.MethodGet, resource, name), into)
	})
}

// delete deletes a resource, if it exists.
func (c *Cluster) delete(ctx context.Context, resource, name string) error {
	options := &meta.DeleteOptions{GracePeriodSeconds: new(int64(1))}
	err := patiently(ctx, func() error {
		return do(ctx, c.request(http.MethodDelete, resource, name).Body(options), nil)
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// exec runs a command in a container. Stdin may be nil.
func (c *Cluster) exec(ctx context.Context, pod, container string, argv []string, stdin io.Reader, stdout io.Writer) error {
	wanted := &core.PodExecOptions{Container: container, Command: argv, Stdin: stdin != nil, Stdout: true, Stderr: true}
	url := c.request(http.MethodGet, "pods", pod).SubResource("exec").VersionedParams(wanted, c.codec).URL()
	stream, err := remotecommand.NewWebSocketExecutor(c.access, http.MethodGet, url.String())
	if err != nil {
		return err
	}
	var said lockedBuffer
	err = stream.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &said})
	if upgrade, failed := errors.AsType[*httpstream.UpgradeFailureError](err); failed && lacksRight(upgrade.Cause) {
		return refused(upgrade.Cause)
	}
	if err != nil && said.String() != "" {
		return fmt.Errorf("%w: %.300s", err, said.String())
	}
	return err
}

// lockedBuffer keeps the start of a stream. It can be read while a stream that was given up still writes.
type lockedBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	const maxKept = 4096
	b.text = append(b.text, p[:min(len(p), maxKept-len(b.text))]...)
	return len(p), nil
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(bytes.TrimSpace(b.text))
}

func (c *Cluster) logs(pod string, wanted *core.PodLogOptions) *rest.Request {
	return c.request(http.MethodGet, "pods", pod).SubResource("log").VersionedParams(wanted, c.codec)
}

// lastLines returns the end of what a container printed, if that can be had.
func (c *Cluster) lastLines(pod, container string) []string {
	const maxLines = 12
	const maxBytes = 16 << 10
	ctx, done := context.WithTimeout(context.Background(), requestTimeout/4)
	defer done()
	text, err := c.logs(pod, &core.PodLogOptions{
		Container:  container,
		TailLines:  new(int64(maxLines)),
		LimitBytes: new(int64(maxBytes)),
	}).DoRaw(ctx)
	if err != nil {
		return nil
	}
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}
