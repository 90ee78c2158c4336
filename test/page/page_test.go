package page

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"muster.dev/muster/pkg/cli"
	"muster.dev/muster/pkg/sandbox"
	"muster.dev/muster/pkg/sandbox/command"
	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

func TestThePageFollowsACluster(t *testing.T) {
	b, c := newBrowser(t), harness.New(t)
	address := servePage(t, c.Sandbox.AdminKubeconfig)
	b.open(address)
	b.shows("main", "No node has GPUs.", "There are no queues", "No gang or GPU pod runs or waits.")
	b.screenshot("empty")

	for i, rack := range []string{"east", "east", "west", "west"} {
		c.Node(fmt.Sprint("n", i), with.GPUs(8), with.Label(v1.LabelTopologyZone, rack), with.Label(sandbox.ModelLabel, "H100"))
	}
	c.Patch(with.NewNode("n3"), `{"spec": {"unschedulable": true}}`)
	c.Queue("lab", with.Limit(64))
	c.Queue("vision", with.Parent("lab"), with.Guaranteed(4))
	c.Queue("speech", with.Parent("lab"))
	c.Pod("notebook", with.OnNode("n0"), with.GPUs(8), with.Queue("vision"), with.TimeLimit("150m"))
	c.Pod("victim", with.OnNode("n1"), with.GPUs(4), with.Queue("speech"), with.ExitAfter(time.Hour), with.TimeLimit("1h"))
	c.Start(harness.Args("Coscheduling", "reserveAfter: 1s"))
	c.Gang("pretrain", 3, with.GPUs(8), with.Queue("speech"), with.TimeLimit("1h"))
	b.shows("#totals", "GPUs 32 Used 12 Held 0 Reserved 12 Free 0 Unusable 8 Running jobs 2 Waiting jobs 1")
	b.shows("#tree", "lab 12 / – / 64 24", "vision 8 / 4 / – 0")
	b.shows("#jobs", "default/pretrain speech 24 the nodes are full; reserves 3 nodes", "starts in 2h", "default/notebook vision 8 running")
	b.shows("#gpus", "by zone", "H100: 32 GPUs, 0 free")
	assert.Equal(t, 1, evaluate[int](b, `document.querySelectorAll("#jobs .expected").length`))
	ofVision := b.paintedAs("vision")
	assert.Positive(t, ofVision)

	// One click tells why, and the address then shows the same to another user.
	b.click("#job-rows > *", "pretrain")
	b.shows("#details", "Gang default/pretrain has waited", "STOP", "To start it", "n0 n1 n2")
	b.open(evaluate[string](b, "location.href"))
	b.shows("#details", "Gang default/pretrain has waited")
	b.click("#details a", "n1")
	b.shows("#details", "Node n1", "Used by default/victim, 4 GPUs", "Reserved for default/pretrain, 8 GPUs")
	b.click("#close", "")

	b.click("#tree button", "speech")
	b.shows("#job-count", "2 of 3 jobs")
	assert.Zero(t, b.paintedAs("vision"), "what is filtered out is dimmed")
	b.click("#tree button", "lab")
	b.shows("#job-count", "3 of 3 jobs")
	b.click("#clear", "")
	b.until("the map is whole again", func() bool { return b.paintedAs("vision") == ofVision })

	// All of it works by keyboard.
	b.open(address)
	b.shows("#jobs", "notebook")
	b.press("/NOTE vis")
	b.shows("#job-count", "1 of 3 jobs")
	b.tabTo("#jobs")
	b.press(kb.Enter)
	b.shows("#details", "Pod default/notebook is scheduled.")
	b.press(kb.Escape)
	b.until("the focus is back", func() bool { return evaluate[string](b, "document.activeElement.id") == "jobs" })
	b.tabTo("#map")
	b.press(kb.ArrowRight + kb.ArrowDown)
	b.shows("#map-caption", "west / n3 · H100 · cordoned · 8 unavailable")
	b.press(kb.Enter)
	b.shows("#details", "Node n3")
	b.open(address + "#search=nothing")
	b.shows("#work", "No job passes the filters.")

	b.open(address)
	c.Pod("urgent", with.GPUs(8), with.Priority(100), with.NodeSelector(v1.LabelHostname, "n1"))
	b.shows("#totals", "Held 4")
	b.shows("#jobs", "default/urgent no queue 8 its victims are exiting")
	b.screenshot("small")
}

func TestWhatUsersWriteStaysText(t *testing.T) {
	b, c := newBrowser(t), harness.New(t)
	const markup = "<b id=written>bold</b>"
	c.Node("only", with.GPUs(8))
	c.Pod("train", with.GPUs(8), with.Annotation("scheduling.k8s.io/group-name", markup))
	c.Pod("queued", with.GPUs(8), with.Annotation("scheduling.volcano.sh/queue-name", markup))
	address := servePage(t, c.Sandbox.AdminKubeconfig)
	b.open(address)
	b.shows("#jobs", "default/"+markup, "default/queued "+markup)
	b.click("#job-rows > *", "default/"+markup)
	b.shows("#details", "create the PodGroup "+markup)
	assert.False(t, evaluate[bool](b, `Boolean(document.querySelector("#written"))`))

	b.open(address + "#" + url.Values{"job": {"default/pod/" + markup}, "queue": {markup}, "search": {markup}}.Encode())
	b.shows("#details", markup+`" not found`)
	assert.False(t, evaluate[bool](b, `Boolean(document.querySelector("#written"))`))
}

func TestThePageHasTheCallersRights(t *testing.T) {
	b, c := newBrowser(t), harness.New(t)
	c.Node("only", with.GPUs(8))
	c.Queue("team")
	c.Pod("own", with.OnNode("only"), with.GPUs(2))
	c.Pod("secret", with.OnNode("only"), with.GPUs(2), with.Namespace("other"))

	viewer := c.Tenant("viewer", true)
	address, _ := serve(t, cli.New(), "ui", "--port=0", "--kubeconfig="+viewer, "--namespace=other")
	b.open(address)
	b.shows("main", "Unknown 8", "team", "You may not list the pods of namespace other.")
	address = servePage(t, viewer)
	b.open(address)
	b.shows("body", "only the jobs of namespace default", "Used 2 Held 0 Reserved 0 Unknown 6", "team", "default/own")
	assert.NotContains(t, evaluate[string](b, `fetch("api/update").then(r => r.text())`), "secret")
	b.screenshot("viewer")
	c.Pod("later", with.GPUs(1))
	b.shows("#jobs", "default/later") // though the user may not watch
	b.open(address + "#job=other/pod/secret")
	b.shows("#details", `sees only the pods in namespace "default"`)

	researcher := c.Tenant("researcher", false)
	b.open(servePage(t, researcher))
	b.shows("main", "You may not list nodes.", "You may not list queues.", "default/own")
	address, _ = serve(t, cli.New(), "ui", "--port=0", "--kubeconfig="+researcher, "--namespace=other")
	b.open(address)
	b.shows("body", "Forbidden", `cannot list resource "pods"`)
	b.screenshot("forbidden")
}

// relay returns a kubeconfig that reaches the API server through a port which can be cut.
func relay(t *testing.T, c *harness.Cluster) (kubeconfig string, cut func(bool)) {
	target, err := url.Parse(c.Sandbox.Config.Host)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(c.Sandbox.Config)
	require.NoError(t, err)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	var down atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, "the relay is cut", http.StatusBadGateway)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: relay,
		clusters: [{name: relay, cluster: {server: %q}}], contexts: [{name: relay, context: {cluster: relay}}]}`, server.URL), 0o600))
	return kubeconfig, func(cut bool) {
		down.Store(cut)
		server.CloseClientConnections()
	}
}

func TestThePageSaysWhenItIsOutOfDateAndRecovers(t *testing.T) {
	b, c := newBrowser(t), harness.New(t)
	c.Pod("before", with.GPUs(1))
	kubeconfig, cut := relay(t, c)
	address, stop := serve(t, cli.New(), "ui", "--port=0", "--kubeconfig="+kubeconfig)
	b.open(address)
	b.shows("body", "relay Live", "default/before")

	cut(true)
	b.shows("body", "Disconnected", "The cluster cannot be read", "This is the cluster as of", "default/before")
	b.screenshot("disconnected")
	c.Remove("before")
	c.Pod("meanwhile", with.GPUs(1))
	cut(false)
	b.shows("body", "Live", "default/meanwhile")
	assert.NotContains(t, b.text("body"), "before")

	stop()
	b.shows("#problem", "The program that serves this page does not answer.")
	c.Pod("after", with.GPUs(1))
	serve(t, cli.New(), "ui", "--port="+strings.Trim(address[strings.LastIndex(address, ":"):], ":/"), "--kubeconfig="+kubeconfig)
	b.shows("body", "Live", "default/after")
}

func TestTheBusySandboxInBothThemesAndOnANarrowScreen(t *testing.T) {
	b := newBrowser(t)
	address, _ := serve(t, command.New(), "busy", "--port=0")
	b.do(emulation.SetEmulatedMedia().WithFeatures([]*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "light"}}))
	b.open(address)
	b.shows("main", "GPUs 768", "by block and rack", "reserves 20 nodes")
	b.until("the line has its expected starts", func() bool { return strings.Count(b.text("#jobs"), "starts in") >= 2 })
	b.screenshot("busy")
	assert.Less(t, evaluate[int](b, `document.querySelectorAll("#job-rows > *").length`), 45, "only the rows near the window exist")
	b.tabTo("#jobs")
	b.press(kb.End)
	assert.True(t, evaluate[bool](b, `(row => row.ariaPosInSet === row.ariaSetSize)(document.querySelector("#jobs .active"))`))

	background := func() string { return evaluate[string](b, `getComputedStyle(document.body).backgroundColor`) }
	light := background()
	b.click("#theme", "Dark")
	b.open(address)
	b.shows("#theme", "Light theme")
	assert.NotEqual(t, light, background())
	b.shows("#jobs", "frontier")
	b.click("#job-rows > *", "frontier")
	b.shows("#details", "nodes are kept for it")
	b.screenshot("dark")

	b.do(chromedp.EmulateViewport(360, 1800))
	b.open(address)
	b.shows("#jobs", "frontier")
	assert.Zero(t, evaluate[int](b, `document.documentElement.scrollWidth - document.documentElement.clientWidth`), "nothing is wider than the screen")
	assert.Positive(t, b.paintedAs("language"))
	b.screenshot("narrow")
	b.click("#job-rows > *", "frontier")
	b.shows("#details", "To start it")
}
