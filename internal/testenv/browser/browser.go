// Package browser drives the installed Chromium, for tests and benchmarks.
package browser

import (
	"baton/internal/testenv"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// patience bounds every wait, so that a test fails with the page's text rather than hangs.
const patience = time.Minute

// The sizes of windows, in pixels.
const (
	desktopWidth = 1360
	phoneWidth   = 390
	windowHeight = 900
)

// Browser is one tab. Its methods end the test when they fail.
type Browser struct {
	tb  testing.TB
	ctx context.Context
}

// New starts Chromium, which can reach only loopback and ends with the test.
func New(tb testing.TB) *Browser {
	tb.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(tb, "chromium")),
		chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*"),
	)
	allocated, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocated)
	tb.Cleanup(func() {
		stop()
		release()
	})
	if err := chromedp.Do(ctx); err != nil {
		tb.Fatal(err)
	}

	b := &Browser{tb: tb, ctx: ctx}
	b.Resize(desktopWidth, windowHeight)
	return b
}

// Do runs actions that must succeed.
func (b *Browser) Do(actions ...chromedp.Action[chromedp.Void]) {
	b.tb.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		b.tb.Fatalf("%v, on:\n%.3000s", err, b.Text("body"))
	}
}

// Resize sets the window's size.
func (b *Browser) Resize(width, height int64) { b.Do(chromedp.EmulateViewport(width, height)) }

// Open loads a page.
func (b *Browser) Open(url string) {
	b.tb.Helper()
	b.Do(chromedp.Navigate(url))
}

// SignIn uses the form of the sign-in page, which must be open.
func (b *Browser) SignIn(token string) {
	b.tb.Helper()
	b.Type("[name=token]", token)
	b.Follow("main button")
}

// Click clicks, with the mouse, the first element that a selector finds.
func (b *Browser) Click(selector string) {
	b.tb.Helper()
	b.Until(fmt.Sprintf("document.readyState == 'complete' && document.querySelector(%q)", selector))
	at := Eval[[2]float64](b, fmt.Sprintf(`{
		const e = document.querySelector(%q); e.scrollIntoView({block: "nearest"});
		const r = e.getClientRects()[0]; [r.x + r.width/2, r.y + r.height/2] }`, selector))
	b.Do(chromedp.MouseClickXY(at[0], at[1]))
}

// Follow clicks an element that leads to another page, and waits until that has loaded.
func (b *Browser) Follow(selector string) {
	b.tb.Helper()
	Eval[bool](b, "window.left = true")
	b.Click(selector)
	b.Until("!window.left && document.readyState == 'complete'")
}

// Type types into a field.
func (b *Browser) Type(selector, text string) {
	b.tb.Helper()
	b.Click(selector)
	b.Do(chromedp.KeyEvent(text))
}

func evaluate[T any](b *Browser, script string) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	awaitPromise := func(p *runtime.EvaluateParams) { chromedp.EvalAwaitPromise(p) }
	return chromedp.Run(ctx, chromedp.Evaluate[T](script, awaitPromise))
}

// Eval returns a script's value.
func Eval[T any](b *Browser, script string) T {
	b.tb.Helper()
	value, err := evaluate[T](b, script)
	if err != nil {
		b.tb.Fatalf("%s: %v", script, err)
	}
	return value
}

// Text returns what an element shows, or "".
func (b *Browser) Text(selector string) string {
	// The script fails between two pages, when nothing is shown.
	text, _ := evaluate[string](b, fmt.Sprintf("document.querySelector(%q)?.innerText ?? ''", selector))
	return text
}

// Until waits for an expression to hold, on this page or a later one.
func (b *Browser) Until(expression string) {
	b.tb.Helper()
	deadline := time.Now().Add(patience)
	for {
		holds, err := evaluate[bool](b, "Boolean("+expression+")")
		if holds {
			return
		}
		if time.Now().After(deadline) {
			b.tb.Fatalf("never true: %s (%v), on:\n%.3000s", expression, err, b.Text("body"))
		}
		time.Sleep(30 * time.Millisecond)
	}
}

// Shows waits for an element to show a text.
func (b *Browser) Shows(selector, text string) {
	b.tb.Helper()
	b.Until(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, text))
}

// Inspect checks that the page fits a phone and a desktop. If BATON_TEST_SHOTS names a folder, it also leaves pictures there.
func (b *Browser) Inspect(name string) {
	b.tb.Helper()
	b.inspectAs(name+"-phone", "light", phoneWidth)
	b.inspectAs(name+"-dark", "dark", desktopWidth)
	b.inspectAs(name+"-light", "light", desktopWidth)
}

func (b *Browser) inspectAs(name, theme string, width int64) {
	b.tb.Helper()
	b.Resize(width, windowHeight)
	media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media); err != nil {
		b.tb.Fatal(err)
	}

	const overflow = "new Promise(requestAnimationFrame).then(() => document.documentElement.scrollWidth - innerWidth)"
	if pixels := Eval[int](b, overflow); pixels > 0 {
		b.tb.Errorf("%s is %d pixels wider than a window of %d", name, pixels, width)
	}

	dir := os.Getenv("BATON_TEST_SHOTS")
	if dir == "" {
		return
	}
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err != nil {
		b.tb.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o600); err != nil {
		b.tb.Fatal(err)
	}
}
