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

const patience = time.Minute

// Browser is one tab.
type Browser struct {
	testing.TB
	ctx context.Context
}

// New starts one, which ends with the test.
func New(tb testing.TB) *Browser {
	tb.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(tb, "chromium")), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*"))
	allocated, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocated)
	tb.Cleanup(func() {
		stop()
		release()
	})
	if err := chromedp.Do(ctx); err != nil {
		tb.Fatal(err)
	}
	b := &Browser{tb, ctx}
	b.Resize(1360, 900)
	return b
}

// Do runs actions that must succeed.
func (b *Browser) Do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		b.Fatalf("%v, on:\n%.3000s", err, b.Text("body"))
	}
}

// Resize sets the window's size.
func (b *Browser) Resize(width, height int64) { b.Do(chromedp.EmulateViewport(width, height)) }

// Open loads a page.
func (b *Browser) Open(url string) {
	b.Helper()
	b.Do(chromedp.Navigate(url))
}

// SignIn uses the form of the sign-in page, which must be open.
func (b *Browser) SignIn(token string) {
	b.Helper()
	b.Type("[name=token]", token)
	b.Follow("main button")
}

// Click clicks, with the mouse, the first element that a selector finds.
func (b *Browser) Click(selector string) {
	b.Helper()
	b.Until(fmt.Sprintf("document.readyState == 'complete' && document.querySelector(%q)", selector))
	at := Eval[[2]float64](b, fmt.Sprintf(`{
		const e = document.querySelector(%q); e.scrollIntoView({block: "nearest"});
		const r = e.getClientRects()[0]; [r.x + r.width/2, r.y + r.height/2] }`, selector))
	b.Do(chromedp.MouseClickXY(at[0], at[1]))
}

// Follow is Click for what leads to another page.
func (b *Browser) Follow(selector string) {
	b.Helper()
	Eval[bool](b, "window.left = true")
	b.Click(selector)
	b.Until("!window.left && document.readyState == 'complete'")
}

// Type types into a field.
func (b *Browser) Type(selector, text string) {
	b.Helper()
	b.Click(selector)
	b.Do(chromedp.KeyEvent(text))
}

func evaluate[T any](b *Browser, script string) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](script, func(p *runtime.EvaluateParams) { chromedp.EvalAwaitPromise(p) }))
}

// Eval returns a script's value.
func Eval[T any](b *Browser, script string) T {
	b.Helper()
	value, err := evaluate[T](b, script)
	if err != nil {
		b.Fatalf("%s: %v", script, err)
	}
	return value
}

// Text returns what an element shows, or "".
func (b *Browser) Text(selector string) string {
	text, _ := evaluate[string](b, fmt.Sprintf("document.querySelector(%q)?.innerText ?? ''", selector)) // as between two pages
	return text
}

// Until waits for an expression to hold, on this page or a later one.
func (b *Browser) Until(expression string) {
	b.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(30 * time.Millisecond) {
		if holds, err := evaluate[bool](b, "Boolean("+expression+")"); holds {
			return
		} else if time.Now().After(deadline) {
			b.Fatalf("never true: %s (%v), on:\n%.3000s", expression, err, b.Text("body"))
		}
	}
}

// Shows waits for an element to show a text.
func (b *Browser) Shows(selector, text string) {
	b.Helper()
	b.Until(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, text))
}

// Inspect checks that the page fits a phone. If BATON_TEST_SHOTS names a folder, it also leaves pictures there.
func (b *Browser) Inspect(name string) {
	b.Helper()
	for _, look := range []struct {
		name, theme string
		width       int64
	}{{"phone", "light", 390}, {"dark", "dark", 1360}, {"light", "light", 1360}} {
		b.Resize(look.width, 900)
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.theme}}})
		if over := Eval[int](b, "new Promise(requestAnimationFrame).then(() => document.documentElement.scrollWidth - innerWidth)"); over > 0 {
			b.Errorf("%s is %d pixels wider than a window of %d", name, over, look.width)
		}
		if dir := os.Getenv("BATON_TEST_SHOTS"); dir != "" && err == nil {
			var picture []byte
			picture, err = chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			if err == nil {
				err = os.WriteFile(filepath.Join(dir, name+"-"+look.name+".png"), picture, 0o600)
			}
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
