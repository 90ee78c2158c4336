package page

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"muster.dev/muster/pkg/cli"
	"muster.dev/muster/test/harness"
)

var screenshots = flag.String("screenshots", "", "the `directory` to save screenshots in")

func TestMain(m *testing.M) { harness.Main(m) }

// serve runs a command until stop is called or the test ends, and returns the address that it prints.
func serve(t testing.TB, program *cobra.Command, args ...string) (address string, stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	shown, out := io.Pipe()
	program.SetArgs(args)
	program.SetOut(out)
	ended := make(chan error, 1)
	go func() {
		ended <- program.ExecuteContext(ctx)
		_ = out.Close()
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-ended)
	})
	t.Cleanup(stop)
	for lines := bufio.NewScanner(shown); address == "" && lines.Scan(); {
		address = regexp.MustCompile(`http://\S+`).FindString(lines.Text())
	}
	require.NotEmpty(t, address)
	go func() { _, _ = io.Copy(io.Discard, shown) }()
	return address, stop
}

func servePage(t testing.TB, kubeconfig string) string {
	t.Helper()
	address, _ := serve(t, cli.New(), "ui", "--port=0", "--kubeconfig="+kubeconfig)
	return address
}

// browser is one tab. The test fails if its page throws an error, or asks another host for anything.
type browser struct {
	t   testing.TB
	ctx context.Context
}

func newBrowser(t testing.TB) browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		require.NotEqual(t, "1", os.Getenv("MUSTER_REQUIRE_TOOLS"), "chromium is not installed")
		t.Skip("chromium is not installed: apt-get install chromium")
	}
	ctx, stopProgram := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(harness.Patience))...)
	ctx, stopTab := chromedp.NewContext(ctx, chromedp.WithErrorf(func(string, ...any) {}))
	var mutex sync.Mutex
	var faults []string
	t.Cleanup(func() {
		stopTab()
		stopProgram()
		mutex.Lock()
		defer mutex.Unlock()
		assert.Empty(t, faults)
	})
	chromedp.ListenTarget(ctx, func(event any) {
		mutex.Lock()
		defer mutex.Unlock()
		if thrown, ok := event.(*runtime.EventExceptionThrown); ok {
			faults = append(faults, thrown.ExceptionDetails.Error())
		} else if sent, ok := event.(*network.EventRequestWillBeSent); ok && (sent.Request.Method != http.MethodGet || !strings.HasPrefix(sent.Request.URL, "http://127.0.0.1:")) {
			faults = append(faults, sent.Request.Method+" "+sent.Request.URL)
		}
	})
	// The first run starts the program, which must outlast the time limit of an action.
	require.NoError(t, chromedp.Run(ctx, chromedp.EmulateViewport(1440, 1060)))
	return browser{t, ctx}
}

func (b browser) do(actions ...chromedp.Action) {
	b.t.Helper()
	ctx, stop := context.WithTimeout(b.ctx, harness.Patience)
	defer stop()
	require.NoError(b.t, chromedp.Run(ctx, actions...))
}

// open loads the page afresh, also where only the part after # differs.
func (b browser) open(address string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(address))
}

func evaluate[T any](b browser, script string) (value T) {
	b.t.Helper()
	b.do(chromedp.Evaluate(script, &value, func(p *runtime.EvaluateParams) *runtime.EvaluateParams { return p.WithAwaitPromise(true) }))
	return value
}

// text is what a user sees in an element, with single spaces.
func (b browser) text(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(evaluate[string](b, fmt.Sprintf(`(e => e?.checkVisibility() ? e.innerText : "")(document.querySelector(%q))`, selector))), " ")
}

func (b browser) until(what string, holds func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(harness.Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("never: %s. The page says: %s", what, b.text("body"))
		}
	}
}

func (b browser) shows(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf("%s shows %q", selector, text), func() bool { return strings.Contains(b.text(selector), text) })
	}
}

func (b browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// tabTo moves the focus as a user without a mouse does.
func (b browser) tabTo(selector string) {
	b.t.Helper()
	b.until("Tab reaches "+selector, func() bool {
		b.press(kb.Tab)
		return evaluate[bool](b, fmt.Sprintf(`document.activeElement.matches(%q)`, selector))
	})
}

// click uses the mouse, on the first element that has the text.
func (b browser) click(selector, text string) {
	b.t.Helper()
	at := evaluate[[2]float64](b, fmt.Sprintf(`(e => (e.scrollIntoView({block: "nearest"}), (r => [r.x + 6, r.y + r.height / 2])(e.getBoundingClientRect())))(
		[...document.querySelectorAll(%q)].find(e => e.textContent.includes(%q)))`, selector, text))
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// paintedAs counts the map's pixels that have the colour of a queue's swatch.
func (b browser) paintedAs(queue string) int {
	b.t.Helper()
	return evaluate[int](b, fmt.Sprintf(`{
		const swatch = [...document.querySelectorAll("#tree button")].find(e => e.textContent.startsWith(%q)).querySelector(".swatch");
		const canvas = document.querySelector("#map-canvas"), wanted = getComputedStyle(swatch).backgroundColor;
		const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
		let found = 0;
		for (let i = 0; i < pixels.length; i += 4) found += wanted === "rgb(" + pixels.slice(i, i + 3).join(", ") + ")" && pixels[i + 3] === 255;
		found
	}`, queue))
}

func (b browser) screenshot(name string) {
	b.t.Helper()
	if *screenshots != "" {
		var image []byte
		b.do(chromedp.CaptureScreenshot(&image))
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), image, 0o644))
	}
}
