package queues

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/utils/ptr"

	"muster.dev/muster/pkg/cli/fit"
	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/cli/term"
	"muster.dev/muster/pkg/cluster/dialect"
	"muster.dev/muster/pkg/policy/amount"
)

// Accounts has the GPU time of each queue, before those below it.
type Accounts struct {
	AsOf  time.Time `json:"asOf"`
	Items []Account `json:"items"`
}

// Account counts the queues below it too.
type Account struct {
	Queue  string `json:"queue"`
	Parent string `json:"parent,omitempty"`
	// GPUs are in use now. Held room is not.
	GPUs float64 `json:"gpus"`
	// GPUHours counts from Since, when the queue was made. It is nil for other projects' queues, which have no field to keep it in.
	GPUHours *float64  `json:"gpuHours"`
	Since    time.Time `json:"since,omitzero"`

	branch string
}

// Accounts reads what the scheduler has recorded for each of the Items, and adds the time since then.
func (r *Report) Accounts(s *snapshot.Snapshot) *Accounts {
	accounts := &Accounts{AsOf: s.Now.Truncate(time.Second), Items: []Account{}}
	for _, item := range r.Items {
		queue := s.Ledger.Quotas.Queue(item.Name)
		account := Account{Queue: item.Name, Parent: item.Parent, branch: item.branch,
			GPUs: rounded(float64(fit.GPUs(queue.Total.Used, nil)-fit.GPUs(queue.Total.Held, nil)) / amount.Whole)}
		if object := s.QueueObject(queue); object != nil && object.Kind == dialect.Queues {
			account.GPUHours, account.Since = &item.GPUHours, object.CreationTimestamp.Time
			if record := object.GPUTime; record != nil && record.GPUs != nil {
				account.GPUs = rounded(record.GPUs.AsApproximateFloat64())
			}
		}
		accounts.Items = append(accounts.Items, account)
	}
	return accounts
}

// Print implements term.Report.
func (a *Accounts) Print(p *term.Printer) {
	if len(a.Items) == 0 {
		p.Paragraph(term.Plain, "There are no queues, so there are no accounts.")
		return
	}
	var total float64
	for _, account := range a.Items {
		if account.branch == "" {
			total += ptr.Deref(account.GPUHours, 0)
		}
	}
	table := term.NewTable("QUEUE", "GPUS", "GPU-HOURS", "SHARE", "SINCE")
	for _, account := range a.Items {
		hours, share, since := "-", "", ""
		if account.GPUHours != nil {
			hours, since = strconv.FormatFloat(*account.GPUHours, 'f', 1, 64), account.Since.UTC().Format(time.DateOnly)
			if total > 0 {
				share = fmt.Sprintf("%.0f%%", 100**account.GPUHours/total)
			}
		}
		table.Add(term.Cell{{Style: term.Faint, Text: account.branch}, {Style: term.Bold, Text: account.Queue}},
			term.Text(term.Number(account.GPUs)), term.Text(hours), term.Text(share), term.Text(since))
	}
	p.Table(table)
	if slices.ContainsFunc(a.Items, func(account Account) bool { return account.GPUHours == nil }) {
		p.Line()
		p.Paragraph(term.Faint, "Volcano's Queues and ElasticQuotas have no field for GPU-hours. The scheduler's metrics count them.")
	}
}

// Rows implements term.Sheet.
func (a *Accounts) Rows() [][]string {
	rows := [][]string{{"queue", "parent", "gpus", "gpu_hours", "since", "as_of"}}
	for _, account := range a.Items {
		var hours string
		if account.GPUHours != nil {
			hours = term.Number(*account.GPUHours)
		}
		rows = append(rows, []string{account.Queue, account.Parent, term.Number(account.GPUs), hours, term.Timestamp(account.Since), term.Timestamp(a.AsOf)})
	}
	return rows
}
