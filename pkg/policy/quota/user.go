package quota

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"muster.dev/muster/pkg/policy/amount"
)

// NoUser names the user of the pods that lack the label. It is no label's value.
const NoUser = "(none)"

// PerUser makes the users in and below a queue take turns, and limits each.
type PerUser struct {
	// Label is empty if each namespace is a user.
	Label string
	Limit amount.Amounts
}

// User is who a pod belongs to, for every queue on its path. It is the zero value where none has PerUser.
type User struct {
	Namespace string
	// Labels reads like "example.com/user=ann,example.com/group=", with the labels that those queues name.
	Labels string
}

// Label returns a label's value, and whether the user records it.
func (u User) Label(key string) (value string, recorded bool) {
	for pair := range strings.SplitSeq(u.Labels, ",") {
		if own, value, _ := strings.Cut(pair, "="); own == key {
			return value, true
		}
	}
	return "", false
}

// UserLabels lists the labels that name a user in the queue or above it. ok is false if none of them has PerUser, and for a nil queue.
func (q *Queue) UserLabels() (keys []string, ok bool) {
	if q == nil {
		return nil, false
	}
	for _, level := range q.path {
		if level.PerUser == nil {
			continue
		}
		if ok = true; level.PerUser.Label != "" && !slices.Contains(keys, level.PerUser.Label) {
			keys = append(keys, level.PerUser.Label)
		}
	}
	return keys, ok
}

// UserOf returns the user of a pod in the queue. What an earlier answer recorded holds over the pod's labels.
func (q *Queue) UserOf(namespace string, labels map[string]string, earlier User) User {
	keys, ok := q.UserLabels()
	if !ok {
		return earlier
	}
	user := User{Namespace: namespace, Labels: earlier.Labels}
	for _, key := range keys {
		if _, recorded := user.Label(key); !recorded {
			user.Labels = strings.TrimPrefix(user.Labels+","+key+"="+labels[key], ",")
		}
	}
	return user
}

// For returns the queue as one user sees it: with that user's limits too. Compare it with other queues only by its Path. q may be nil.
func (q *Queue) For(user User) *Queue {
	if q == nil || q.User == user {
		return q
	}
	view := *q
	view.User = user
	return &view
}

// UserKeeper is the queue or the nearest above it that has PerUser, or nil.
func (q *Queue) UserKeeper() *Queue {
	for _, level := range q.path {
		if level.PerUser != nil {
			return level
		}
	}
	return nil
}

// UserName names the queue's User as its UserKeeper does. It is empty if there is none.
func (q *Queue) UserName() string {
	if level := q.UserKeeper(); level != nil {
		return level.nameOf(q.User)
	}
	return ""
}

// nameOf needs a queue with PerUser.
func (q *Queue) nameOf(user User) string {
	name := user.Namespace
	if q.PerUser.Label != "" {
		name, _ = user.Label(q.PerUser.Label)
	}
	return cmp.Or(name, NoUser)
}

func (q *Queue) accountOf(name string) *Account {
	if q.users[name] == nil {
		account := newAccount(q.path[0], "", Quota{Limit: q.PerUser.Limit})
		account.User, account.meter = name, q.tree.Meters.of(meterKey{q.Name, name}, 0)
		if original := q.tree.forkOf; original != nil {
			account.copyUse(original.queues[q.Name].users[name])
		}
		q.users[name] = account
	}
	return q.users[name]
}

// Lane is the work that takes its turns as one.
type Lane struct {
	Queue string
	// User is empty unless the queue's users take turns.
	User string
}

// Lane is that of the queue's User.
func (q *Queue) Lane() Lane { return Lane{q.Name, q.turnsOf(q.User)} }

func (q *Queue) turnsOf(user User) string {
	if level := q.turnKeeper(); level != nil {
		return level.nameOf(user)
	}
	return ""
}

// turnKeeper is the UserKeeper, or nil for a strict queue, which keeps to its order.
func (q *Queue) turnKeeper() *Queue {
	if q.Strict {
		return nil
	}
	return q.UserKeeper()
}

// Sweep forgets the users that have nothing and whose past no longer counts. Anyone can make up names.
func (t *Tree) Sweep() {
	for _, queue := range t.queues {
		maps.DeleteFunc(queue.users, func(_ string, account *Account) bool { return len(account.Used) == 0 })
	}
	t.Meters.sweep()
}
