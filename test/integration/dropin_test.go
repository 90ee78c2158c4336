package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"muster.dev/muster/pkg/sandbox/with"
	"muster.dev/muster/test/harness"
)

// recordingExtender accepts one node, and keeps the size of each filter call.
type recordingExtender struct {
	accepts string
	// demands is a pod that it adds to the victims on that node, or nil.
	demands *v1.Pod
	mutex   sync.Mutex
	calls   []int
}

func (e *recordingExtender) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var args struct {
		extenderv1.ExtenderArgs
		NodeNameToMetaVictims map[string]*extenderv1.MetaVictims
	}
	if err := json.NewDecoder(r.Body).Decode(&args); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if r.URL.Path == "/filter" {
		e.mutex.Lock()
		defer e.mutex.Unlock()
		e.calls = append(e.calls, len(*args.NodeNames))
		_ = json.NewEncoder(w).Encode(extenderv1.ExtenderFilterResult{NodeNames: new(slices.DeleteFunc(*args.NodeNames, func(node string) bool { return node != e.accepts }))})
		return
	}
	victims := args.NodeNameToMetaVictims
	maps.DeleteFunc(victims, func(node string, _ *extenderv1.MetaVictims) bool { return node != e.accepts })
	if own := victims[e.accepts]; own != nil && e.demands != nil &&
		!slices.ContainsFunc(own.Pods, func(pod *extenderv1.MetaPod) bool { return pod.UID == string(e.demands.UID) }) {
		own.Pods = append(own.Pods, &extenderv1.MetaPod{UID: string(e.demands.UID)})
	}
	_ = json.NewEncoder(w).Encode(extenderv1.ExtenderPreemptionResult{NodeNameToMetaVictims: victims})
}

func (e *recordingExtender) config(t *testing.T, preemptVerb string) harness.SchedulerOption {
	server := httptest.NewServer(e)
	t.Cleanup(server.Close)
	return configured(fmt.Sprintf("extenders: [{urlPrefix: %q, filterVerb: filter, preemptVerb: %q, nodeCacheCapable: true}]", server.URL, preemptVerb))
}

func TestExtendersGetOneCallAndHaveTheirSayInPreemption(t *testing.T) {
	c := newScenes(t)
	c.scene("one call")
	extender := &recordingExtender{accepts: "n39"}
	c.Nodes("n", 40)
	c.Start(extender.config(t, ""))
	c.Pod("web")
	c.bindsOn("web", "n39")
	extender.mutex.Lock()
	assert.Equal(t, []int{40}, extender.calls)
	extender.mutex.Unlock()

	for _, verb := range []string{"preempt", ""} {
		c.scene("the dearest of more nodes than plans are tried, with the verb " + verb)
		for i, node := range c.Nodes("n", 20, with.GPUs(8)) {
			c.running("low-"+node, node, 8, with.Priority(int32(i/19)))
		}
		c.Start((&recordingExtender{accepts: "n19"}).config(t, verb))
		c.Pod("urgent", with.GPUs(8), with.Priority(10))
		c.bindsOn("urgent", "n19")
		c.evicted("low-n19")
	}

	c.scene("it wants a further victim")
	c.Node("n", with.GPUs(8))
	c.running("low", "n", 8)
	c.running("bystander", "n", 0)
	c.Start((&recordingExtender{accepts: "n", demands: c.running("sharing", "n", 0)}).config(t, "preempt"))
	c.Pod("urgent", with.GPUs(8), with.Priority(10))
	c.bindsOn("urgent", "n")
	c.evicted("low", "sharing")
	c.Stop()
}

// lateClaim makes a claim that waits for a provisioner, and returns a function that reads the node which was selected for it.
func (c *scenes) lateClaim(name string) (claim *v1.PersistentVolumeClaim, selected func() string) {
	_, claim = with.NewVolume(name, "", "")
	claim.Annotations, claim.Spec.VolumeName, claim.Spec.StorageClassName = nil, "", &name
	c.Create(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: "disks.example.com",
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}, claim)
	return claim, func() string {
		current, err := c.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).Get(c.t.Context(), name, metav1.GetOptions{})
		require.NoError(c.t, err)
		return current.Annotations[storagehelpers.AnnSelectedNode]
	}
}

func TestPodsThatWaitForTheirVolumes(t *testing.T) {
	c := newScenes(t)
	c.scene("a victim that is not bound waits again")
	c.Node("n", with.GPUs(8))
	_, selected := c.lateClaim("first")
	c.Start()
	c.Pod("db", with.GPUs(8), with.Claim("first"))
	c.Until("db waits for its volume", func() bool { return selected() != "" })
	c.Pod("urgent", with.GPUs(8), with.Priority(10))
	c.bindsOn("urgent", "n")
	c.refused("db", "Insufficient", "preemption: 0/1 nodes are available")
	c.Reports("db", "Preempted", "waits again")
	c.evicted()

	c.scene("a node where provisioning failed comes last")
	nodes := c.Nodes("n", 3)
	claim, selected := c.lateClaim("second")
	c.Start()
	c.Pod("db", with.Claim("second"))
	var tried []string
	for range nodes {
		c.Until("a node is selected", func() bool { return selected() != "" })
		tried = append(tried, selected())
		c.Patch(claim, fmt.Sprintf(`{"metadata": {"annotations": {%q: null}}}`, storagehelpers.AnnSelectedNode))
	}
	assert.ElementsMatch(t, nodes, tried)
	c.Until("one is tried again", func() bool { return selected() != "" })

	c.scene("any member's claim wakes its gang")
	c.Nodes("n", 3, with.GPUs(8), with.Label("zone", "a"))
	c.Group("job", 2)
	var claims []*v1.PersistentVolumeClaim
	for i := range 3 {
		volume, claim := with.NewVolume(fmt.Sprint("disk", i), "zone", "a")
		if i > 0 {
			claim.Annotations = nil
		}
		c.Create(volume, claim)
		c.Pod(fmt.Sprint("job-", i), with.Gang("job"), with.GPUs(8), with.Claim(claim.Name))
		claims = append(claims, claim)
	}
	c.Start()
	c.refused("job", "unbound immediate")
	c.Patch(claims[2], fmt.Sprintf(`{"metadata": {"annotations": {%q: "yes"}}}`, storagehelpers.AnnBindCompleted))
	c.Binds("job", 2)

	c.scene("members go where their own volumes are, and share no ReadWriteOncePod claim")
	for i, zone := range []string{"b", "c", "d"} {
		c.Node(zone, with.GPUs(8), with.Label("zone", zone))
		c.running("low-"+zone, zone, 8)
		volume, claim := with.NewVolume(zone, "zone", zone)
		if i == 0 {
			claim.Spec.AccessModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteOncePod}
		} else {
			c.Pod("zonal-"+zone, with.Gang("zonal"), with.GPUs(4), with.Priority(10), with.Claim(zone))
		}
		c.Create(volume, claim)
	}
	c.Group("zonal", 2)
	c.Gang("single", 2, with.Claim("b"))
	c.Start()
	c.bindsOn("zonal", "c", "d")
	c.evicted("low-c", "low-d")
	c.refused("single", "ReadWriteOncePod")
}

func TestLonePodsGetWhatKubeSchedulerWouldGiveThem(t *testing.T) {
	c := newScenes(t)
	c.scene("replicas do not pile on the node with their image")
	c.Nodes("n", 5)
	c.Node("cached", with.CachedImage(4_000_000_000, "registry.example/web:1"))
	template := with.NewPod("web", with.App("web"))
	c.Create(&appsv1.ReplicaSet{ObjectMeta: template.ObjectMeta, Spec: appsv1.ReplicaSetSpec{Selector: with.AppSelector("web"),
		Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels}, Spec: template.Spec}}})
	c.Start()
	c.Pods("web", 6, with.App("web"), with.Owner("ReplicaSet", "web"), with.Image("registry.example/web:1"))
	c.bindsOn("web", "cached", "n0", "n1", "n2", "n3", "n4")

	c.scene("room that was cleared for a lower priority")
	c.Node("n", with.GPUs(8))
	c.running("low", "n", 8, untilRemoved())
	c.Start()
	c.Pod("middle", with.GPUs(8), with.Priority(10))
	c.evicted("low")
	c.Pod("high", with.GPUs(8), with.Priority(100), with.NeverPreempting())
	c.refused("high", "preemption: not eligible")
	c.Remove("low")
	c.bindsOn("high", "n")

	c.scene("another component's nomination")
	c.Nodes("n", 3)
	c.Start()
	gated := c.Pod("web", with.PodFunc(func(pod *v1.Pod) { pod.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/gate"}} }))
	c.Patch(gated, `{"status": {"nominatedNodeName": "n2"}}`, "status")
	c.Patch(gated, `{"spec": {"schedulingGates": null}}`)
	c.bindsOn("web", "n2")
}

func TestALeaderThatThawsAfterItsLeaseBindsNothing(t *testing.T) {
	muster, _ := schedulerPrograms(t)
	t.Parallel()
	c := harness.New(t)
	c.Nodes("n", 8, with.GPUs(8))
	config := configConnectingWith(t, []byte(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {leaderElect: true}`), c.Sandbox.SchedulerKubeconfig)
	frozen := startSchedulerProcess(t, muster, "--config", config)
	c.Ready()
	startSchedulerProcess(t, muster, "--config", config)
	require.NoError(t, frozen.command.Process.Signal(syscall.SIGSTOP))
	c.Pods("early", 8, with.GPUs(8))
	c.Pods("urgent", 8, with.GPUs(8), with.Priority(10))
	c.Within(2*harness.Patience, "the standby binds the urgent pods", func() bool { return len(c.Placed("urgent")) == 8 })
	require.NoError(t, frozen.command.Process.Signal(syscall.SIGCONT))
	c.Until("the old leader exits", func() bool {
		select {
		case <-frozen.ended:
			return true
		default:
			return false
		}
	})
	assert.Empty(t, c.Placed("early"))
}
