//go:build linux

package workspace

import (
	"context"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/ws/ws/internal/egress"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/overlay"
)

// Request is a host that a task asked for, or that the user has ruled on.
type Request struct {
	Workspace string    `json:"workspace,omitempty"`
	Host      string    `json:"host"`
	Verdict   string    `json:"verdict"` // allowed, refused, granted or denied
	Reason    string    `json:"reason,omitempty"`
	Until     time.Time `json:"until,omitzero"` // when a grant ends
	At        time.Time `json:"at,omitzero"`    // when the user ruled
}

// A task picks the names, so these bound what it can make ws store.
const (
	maxRequests  = 50   // a workspace
	maxDecisions = 1000 // a command
)

// noteRequest keeps the list in the order of events, since the latest ruling on a host decides.
func (s *state) noteRequest(workspace string, r Request, now time.Time) {
	list := s.Network[workspace]
	if r.Verdict == "allowed" {
		return
	}
	ruled := slices.ContainsFunc(list, func(old Request) bool {
		return old.Verdict == "denied" && egress.Covers(old.Host, r.Host)
	})
	if r.Verdict == "refused" && (ruled || len(list) >= maxRequests) {
		return
	}
	list = slices.DeleteFunc(list, func(old Request) bool {
		if old.Verdict == "granted" && old.Until.Before(now) {
			return true
		}
		if r.Verdict == "refused" {
			return old.Verdict == "refused" && old.Host == r.Host
		}
		if r.Verdict == "granted" && old.Verdict == "denied" {
			return false // it holds again when the grant ends
		}
		return egress.Covers(r.Host, old.Host)
	})
	if s.Network == nil {
		s.Network = map[string][]Request{}
	}
	s.Network[workspace] = append(list, r)
}

// Requests lists what tasks were refused, the grants still in force, and the denials.
func (p *Project) Requests(ctx context.Context) ([]Request, error) {
	s, err := p.read(ctx)
	requests := []Request{}
	for _, name := range s.names() {
		for _, r := range s.Network[name] {
			if r.Workspace = name; r.Verdict != "granted" || r.Until.After(time.Now()) {
				requests = append(requests, r)
			}
		}
	}
	return requests, err
}

// Approve lets the workspace's tasks, running or to come, connect to host for a
// while. A duration of 0 denies it instead, over earlier grants and any allowlist,
// except that of a later command which names the host exactly.
func (w *Workspace) Approve(ctx context.Context, host string, duration time.Duration) error {
	if _, err := egress.ParseRules(host); err != nil {
		return fault.New(fault.Usage, "%w", err).Next("ws approve lists what was refused")
	}
	r := Request{Host: host, Verdict: "denied", At: time.Now().UTC()}
	if duration > 0 {
		r.Verdict, r.Until = "granted", time.Now().Add(duration).UTC()
	}
	return w.project.update(ctx, func(l *ledger) error {
		if l.Heads[w.name] == nil {
			return w.missingError()
		}
		// First, so that no proxy can miss the record: it reads the journal once we let go of it.
		if err := fsx.WriteFile(fsx.Disk, w.project.rulingsStamp(), []byte(overlay.NewID()), false); err != nil {
			return err
		}
		return l.record(typeApprove, event{Workspace: w.name, Net: &r})
	})
}

// network is one command's way out.
type network struct {
	*task
	ctx  context.Context
	stop func()

	mu      sync.Mutex
	decided map[egress.Decision]bool
	blocked []string
}

func (t *task) newNetwork() *network {
	n := &network{task: t, decided: map[egress.Decision]bool{}}
	n.ctx, n.stop = context.WithCancel(context.Background())
	return n
}

func (n *network) serve(sockets []*os.File) {
	proxy := egress.FromEnvironment(n.rules, n.project.getenv)
	proxy.Rulings, proxy.Decided = n.rulings, n.note
	for i, socket := range sockets {
		listener, err := net.FileListener(socket)
		socket.Close()
		if forwards := n.head.Run.Forward; err != nil {
			n.project.notify("the task has no network: " + err.Error())
		} else if i < len(forwards) {
			go proxy.Forward(n.ctx, listener, forwards[i])
		} else {
			go proxy.Serve(n.ctx, listener)
		}
	}
}

// rulingsStamp is a file that changes with every grant and denial, so that a proxy
// need not take the project's lock for each connection.
func (p *Project) rulingsStamp() string { return p.store.Dir + "/rulings" }

// knownRequests is a workspace's list as of one content of that file.
type knownRequests struct {
	stamp string
	list  []Request
}

func (l *ledger) knownRequests(workspace string) *knownRequests {
	stamp, _ := fsx.ReadFile(fsx.Disk, l.project.rulingsStamp()) // there is none before the first ruling
	return &knownRequests{string(stamp), l.Network[workspace]}
}

func (n *network) currentRequests() ([]Request, error) {
	stamp, _ := fsx.ReadFile(fsx.Disk, n.project.rulingsStamp())
	if known := n.requests.Load(); string(stamp) == known.stamp {
		return known.list, nil
	}
	err := n.project.update(n.ctx, func(l *ledger) error {
		n.requests.Store(l.knownRequests(n.name))
		return nil
	})
	return n.requests.Load().list, err
}

func (n *network) rulings() (rulings []egress.Ruling, _ error) {
	requests, err := n.currentRequests()
	if err != nil {
		return nil, err
	}
	for _, r := range requests {
		denied := r.Verdict == "denied"
		inForce := r.Verdict == "granted" && r.Until.After(time.Now())
		if !denied && !inForce {
			continue
		}
		rules, err := egress.ParseRules(r.Host)
		if err != nil {
			return nil, err
		}
		for _, rule := range rules {
			rulings = append(rulings, egress.Ruling{Rule: rule, Denied: denied, Earlier: r.At.Before(n.record.Started)})
		}
	}
	return rulings, nil
}

// note journals a decision, the first time that this command gets it.
func (n *network) note(d egress.Decision) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if d.Refused != "" && slices.Contains(n.policy.KillOn, policy.KillOnHost) && n.ctx.Err() == nil {
		_ = n.box.Kill(policy.KillOnHost) // it may have ended already
	}
	if n.decided[d] || len(n.decided) >= maxDecisions {
		return
	}
	n.decided[d] = true
	r := Request{Host: d.Address, Verdict: "allowed", Reason: d.Refused}
	if d.Refused != "" {
		r.Verdict, n.blocked = "refused", append(n.blocked, d.Address)
	}
	if err := n.project.update(context.Background(), func(l *ledger) error { return l.record(typeNet, event{Workspace: n.name, Net: &r}) }); err != nil {
		n.project.notify("a network decision was not journaled: " + err.Error())
	}
}

// close ends the connections, and returns the hosts that were refused.
func (n *network) close() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stop()
	return slices.Clone(n.blocked)
}
