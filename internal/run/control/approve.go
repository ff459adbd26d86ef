package control

import (
	"context"
	"net/netip"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Approve lets a workspace's tasks connect to host for a duration. A duration of 0 denies the host instead.
func Approve(ctx context.Context, w project.Workspace, host string, duration time.Duration) error {
	rules, err := egress.ParseRules(host)
	if err != nil {
		return fault.New(fault.Usage, "%w", err).Next("ws approve lists what was refused")
	}
	r := store.Request{Host: host, Verdict: store.HostDenied, At: time.Now().UTC()}
	if duration > 0 {
		r.Verdict = store.HostGranted
		r.Until = r.At.Add(duration)
	}
	return w.Project.Store.Update(ctx, func(l *store.Ledger) error {
		h := l.Head(w.Name)
		if h == nil {
			return w.Missing()
		}
		if h.HasRun() && w.Folder().InUse() {
			if err := enforce(w, h.Run, rules, r.Verdict); err != nil {
				return err
			}
		}
		return l.Rule(w.Name, r)
	})
}

// enforce readies a running sandbox to follow a ruling, or refuses one that the sandbox can't follow.
func enforce(w project.Workspace, run *store.Run, rules []egress.Rule, verdict store.Verdict) error {
	switch {
	case verdict == store.HostDenied && policy.IsOpen(run.Net) && !run.Proxied:
		return fault.New(fault.Usage, "the running task has the host's network, where nothing can be denied").
			Next("end it with ws kill%s, and deny the host again", w.Flag())
	case verdict == store.HostGranted && run.Net == policy.NetNone:
		return fault.New(fault.Usage, "the running task has no network at all").
			Next("run it again with --allow-host")
	case verdict == store.HostGranted && (run.Net == policy.NetAllowlist || run.Net == policy.NetPrivate):
		return openPorts(w, run, egress.Forwards(rules))
	}
	return nil
}

// openPorts makes a running sandbox forward some addresses of its own loopback to the host's. Programs reach such
// addresses without the proxy.
func openPorts(w project.Workspace, run *store.Run, addresses []string) error {
	if len(addresses) == 0 {
		return nil
	}
	box, err := attach(w, run)
	if err != nil {
		return nil // the sandbox has ended, and the next sandbox opens the ports as it starts
	}
	defer box.Close()
	for _, address := range addresses {
		if err := box.Forward(SandboxAddress(netip.MustParseAddrPort(address))); err != nil {
			return fault.New(fault.Failed, "%s can't be opened in the running sandbox: %w", address, err).
				Next("if the task uses that port itself, end it with ws kill%s, and grant the port again", w.Flag())
		}
	}
	return nil
}

// SandboxAddress converts an address to the form that package sandbox takes.
func SandboxAddress(address netip.AddrPort) sandbox.Address {
	return sandbox.Address{IP: string(address.Addr().AsSlice()), Port: int(address.Port())}
}
