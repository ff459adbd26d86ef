package session

import (
	"context"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/policy/agent"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/store"
)

// maxDecisions bounds how many network decisions one command can make ws store, since the command picks the host names.
const maxDecisions = 1000

// network is one command's access to the network: its proxy and its credential broker, and what they have decided.
type network struct {
	task *task
	ctx  context.Context
	stop func()

	known  atomic.Pointer[knownRequests]
	broker *broker.Broker // nil if there are no secrets
	proxy  *egress.Proxy  // nil until the sandbox has a socket for it to serve
	uses   atomic.Int64

	mu       sync.Mutex
	decided  map[egress.Decision]bool
	blocked  []string
	uploads  []string         // the reasons for which uploads were refused
	failures map[string]error // the broker's last failure for each address
}

// knownRequests caches a workspace's network requests and the user's rulings on them, as of one store.RulingsStamp.
type knownRequests struct {
	stamp string
	list  []store.Request
}

func newNetwork(t *task) *network {
	n := &network{task: t, decided: map[egress.Decision]bool{}, failures: map[string]error{}}
	n.ctx, n.stop = context.WithCancel(context.Background())
	return n
}

// stamp returns a value that changes with each of the user's rulings. It must be taken before the state is read for
// know.
func (n *network) stamp() string { return n.task.project.Store.RulingsStamp() }

// know caches the workspace's requests, which were read after stamp was taken.
func (n *network) know(stamp string, list []store.Request) {
	n.known.Store(&knownRequests{stamp, list})
}

func (n *network) serve(l sandbox.Listeners) {
	if n.proxy == nil && (l.Proxy != nil || len(l.Forwarded) > 0) {
		n.proxy = egress.FromEnvironment(n.task.rules, n.task.project.Getenv)
		n.proxy.Rulings = n.rulings
		n.proxy.Decided = n.note
		if n.broker != nil {
			n.proxy.Intercept = n.broker.Intercept
		}
	}
	if l.Proxy != nil {
		n.accept(l.Proxy, func(listener net.Listener) { n.proxy.Serve(n.ctx, listener) })
	}
	for _, socket := range l.Forwarded {
		n.accept(socket, func(listener net.Listener) { n.proxy.Forward(n.ctx, listener, listener.Addr().String()) })
	}
}

// accept starts to serve a listening socket, and closes the file.
func (n *network) accept(socket *os.File, serve func(net.Listener)) {
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		n.task.project.Notify("the task has no network: " + err.Error())
		return
	}
	go serve(listener)
}

func (n *network) requests() ([]store.Request, error) {
	stamp := n.stamp()
	if known := n.known.Load(); stamp == known.stamp {
		return known.list, nil
	}
	state, err := n.task.project.Store.Current(n.ctx)
	if err != nil {
		return nil, err
	}
	list := state.Requests(n.task.workspace.Name)
	n.know(stamp, list)
	return list, nil
}

func (n *network) rulings() (rulings []egress.Ruling, _ error) {
	requests, err := n.requests()
	if err != nil {
		return nil, err
	}
	for _, r := range requests {
		if r.Verdict == store.HostRefused || r.Lapsed(time.Now()) {
			continue
		}
		rules, err := egress.ParseRules(r.Host)
		if err != nil {
			return nil, err
		}
		denied := r.Verdict == store.HostDenied
		earlier := r.At.Before(n.task.record.Started)
		for _, rule := range rules {
			rulings = append(rulings, egress.Ruling{Rule: rule, Denied: denied, Earlier: earlier})
		}
	}
	return rulings, nil
}

// note records a decision of the proxy in the journal, the first time that this command meets it. With kill_on, a
// refusal also stops the task.
func (n *network) note(d egress.Decision) {
	t := n.task
	needsUser := d.Refused != "" && !agent.TakesStatistics(t.policy.Agent, d.Address)
	if needsUser && d.Refused != egress.Denied && t.command.Refused != nil {
		defer t.command.Refused(d.Address, d.Refused) // after the record, and without the lock
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if d.Refused != "" && slices.Contains(t.policy.KillOn, policy.KillOnHost) && n.ctx.Err() == nil {
		_ = t.box.Kill(policy.KillOnHost) // the sandbox may have ended already
	}
	if needsUser && t.command.visited == nil { // a visitor's refusal does not block the agent
		control.NoteRefusal(t.workspace, d.Address)
	}
	if n.decided[d] || len(n.decided) >= maxDecisions {
		return
	}
	n.decided[d] = true
	r := store.Request{Host: d.Address, Verdict: store.HostAllowed, Reason: d.Refused}
	if d.Refused != "" {
		r.Verdict = store.HostRefused
		if !slices.Contains(n.blocked, d.Address) {
			n.blocked = append(n.blocked, d.Address)
			if d.Upload {
				n.uploads = append(n.uploads, d.Refused)
			}
		}
	}
	err := t.project.Store.Record(context.Background(), store.Decided{Workspace: t.workspace.Name, Request: r})
	if err != nil {
		t.project.Notify("a network decision was not journaled: " + err.Error())
	}
}

// close ends the connections, and returns the hosts that were refused.
func (n *network) close() []string {
	if n.broker != nil {
		n.broker.AwaitRenewal()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stop()
	for _, why := range n.uploads {
		n.task.project.Notify("refused: " + text.Line(why))
	}
	return slices.Clone(n.blocked)
}

// applyRulings prepares a command for the hosts that the user has granted or denied in its workspace. Only the proxy
// can enforce a denial, so a command may get the proxy in place of the host's network.
func (t *task) applyRulings() error {
	if store.IsInternal(t.workspace.Name) || t.project.Store.RulingsStamp() == "" {
		return nil
	}
	state, err := t.project.Store.Current(context.Background())
	if err != nil {
		return err
	}
	for _, r := range state.Requests(t.workspace.Name) {
		if r.Verdict == store.HostDenied {
			t.denied = append(t.denied, r.Host)
		} else if r.Verdict == store.HostGranted && !r.Lapsed(time.Now()) {
			rules, _ := egress.ParseRules(r.Host) // control.Approve has checked the host
			t.granted = append(t.granted, rules...)
		}
	}
	if len(t.denied) > 0 && t.policy.Net == policy.NetHost && t.command.Sandbox.Net == "" {
		t.policy.Net = policy.NetAllowlist
		t.rules = []egress.Rule{{Any: true}}
		t.notifyOnEntry("you denied " + text.Some(t.denied, 3) + " in this workspace, so the task reaches other " +
			"hosts through a proxy; --net host gives it the host's network, and no denials")
	}
	return nil
}

// forwards returns the host's loopback addresses that the command's sandbox is to open.
func (t *task) forwards() []string {
	if t.policy.Net != policy.NetAllowlist && t.policy.Net != policy.NetPrivate {
		return nil
	}
	addresses := egress.Forwards(slices.Concat(t.rules, t.granted))
	for _, server := range t.private.servers {
		addresses = append(addresses, server.String())
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// usesProxy reports whether the proxy is the command's only way to other hosts. The command must have its sandbox.
func (t *task) usesProxy() bool { return t.policy.Net == policy.NetAllowlist || t.head.Run.Proxied }
