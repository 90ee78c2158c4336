package ledger

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"muster.dev/muster/pkg/policy/gang"
)

// jobSetUID is on the pods of every attempt of a JobSet, whose Jobs are made anew for each.
const jobSetUID = "jobset.sigs.k8s.io/jobset-uid"

// Age is a place in line among equals.
type Age struct {
	Created time.Time
	// Serial orders what was made in the same second.
	Serial uint64
}

// Compare is negative if a is the older.
func (a Age) Compare(other Age) int {
	return cmp.Or(a.Created.Compare(other.Created), cmp.Compare(a.Serial, other.Serial))
}

// Age is that of the evicted pod that this one replaces, or else its own. The pod must be in a workload.
func (p *Pod) Age() Age {
	if p.inherited != nil {
		return *p.inherited
	}
	return Age{p.Object.CreationTimestamp.Time, p.Workload.Serial}
}

// Age is that of the oldest member that is neither leaving nor finished.
func (w *Workload) Age() Age {
	oldest := Age{w.Tally.Created, w.Serial}
	for pod := range w.Pods {
		if pod.inherited != nil && pod.Stage < gang.Leaving && pod.inherited.Compare(oldest) < 0 {
			oldest = *pod.inherited
		}
	}
	return oldest
}

// AfterOverrun reports whether the pod follows, by evictions, one that was evicted past its time limit, or that had its room from an equal that was.
func (p *Pod) AfterOverrun() bool { return p.afterOverrun }

// succession is the same for a pod and its replacement.
type succession struct {
	key gang.Key
	// maker is the pod's JobSet, controller or group, the first that it has.
	maker types.UID
}

func successionOf(pod *Pod) succession {
	object, key := pod.Object, pod.Workload.Key
	namespace := gang.Key{Namespace: object.Namespace}
	switch owner := metav1.GetControllerOfNoCopy(object); {
	case object.Labels[jobSetUID] != "":
		return succession{namespace, types.UID(object.Labels[jobSetUID])}
	case owner != nil && key.Source == gang.Lone:
		return succession{namespace, owner.UID}
	case owner != nil:
		return succession{key, owner.UID}
	case key.Source == gang.Lone:
		return succession{key: gang.Key{Namespace: object.Namespace, Name: object.Name}}
	case pod.Workload.Group != nil:
		return succession{key, pod.Workload.Group.UID}
	default:
		return succession{key: key}
	}
}

// vacancies has the places in line of evicted pods, the oldest first. Each goes to one new pod.
type vacancies map[succession][]vacancy

type vacancy struct {
	age    Age
	victim types.UID
	// forfeited means that the replacement gets no place in line from it.
	forfeited, afterOverrun bool
	// idle counts the sweeps since the victim has gone.
	idle int
}

// open keeps a victim's place, or that it overran. Pods in no gang and no queue are ordered as kube-scheduler would.
func (v vacancies) open(victim *Pod) {
	if victim.Workload == nil {
		return
	}
	forfeited := victim.ForOverrun || !victim.Workload.IsGang() && victim.Queue() == ""
	afterOverrun := victim.ForOverrun || victim.afterOverrun || victim.Lineage != nil && victim.Lineage.FromOverrun
	if forfeited && !afterOverrun {
		return
	}
	key, age := successionOf(victim), victim.Age()
	at, _ := slices.BinarySearchFunc(v[key], age, func(other vacancy, age Age) int { return cmp.Or(other.age.Compare(age), -1) })
	v[key] = slices.Insert(v[key], at, vacancy{age: age, victim: victim.Object.UID, forfeited: forfeited, afterOverrun: afterOverrun})
}

// close is for a victim that stays after all.
func (v vacancies) close(victim *Pod) {
	if victim.Workload != nil {
		key := successionOf(victim)
		v.set(key, slices.DeleteFunc(v[key], func(open vacancy) bool { return open.victim == victim.Object.UID }))
	}
}

// fill gives a new pod the oldest place that is open to it.
func (v vacancies) fill(pod *Pod) {
	if len(v) == 0 {
		return
	}
	key := successionOf(pod)
	if open := v[key]; len(open) > 0 {
		if pod.afterOverrun = open[0].afterOverrun; !open[0].forfeited {
			pod.inherited = new(open[0].age)
		}
		v.set(key, open[1:])
	}
}

func (v vacancies) sweep(pods map[types.UID]*Pod) {
	for key, open := range v {
		for i := range open {
			if pod := pods[open[i].victim]; pod == nil || pod.Stage == gang.Finished {
				open[i].idle++
			}
		}
		v.set(key, slices.DeleteFunc(open, func(old vacancy) bool { return old.idle > gang.KeptSweeps }))
	}
}

func (v vacancies) set(key succession, open []vacancy) {
	v[key] = open
	if len(open) == 0 {
		delete(v, key)
	}
}
