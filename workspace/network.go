package workspace

import (
	"context"
	"time"

	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/run/control"
)

// Request is a host that a task tried to reach, or that the user has granted or denied.
type Request struct {
	Workspace string    `json:"workspace,omitempty"`
	Host      string    `json:"host"`
	Verdict   string    `json:"verdict"` // allowed or refused by the proxy; granted or denied by the user
	Reason    string    `json:"reason,omitempty"`
	Until     time.Time `json:"until,omitzero"` // when a grant ends
	At        time.Time `json:"at,omitzero"`    // when the user granted or denied the host
}

// Requests lists the hosts that tasks were refused, the grants that are still in force, and the denials.
func (p *Project) Requests(ctx context.Context) ([]Request, error) {
	state, err := p.inner.Store.Current(ctx)
	requests := []Request{}
	for _, name := range state.Names() {
		for _, r := range state.Requests(name) {
			if !r.Lapsed(time.Now()) {
				requests = append(requests, Request{name, r.Host, string(r.Verdict), r.Reason, r.Until, r.At})
			}
		}
	}
	return requests, err
}

// Approve lets the workspace's tasks, both running and future, connect to host for the given duration.
//
// A duration of 0 denies the host instead. A denial overrides earlier grants and every allowlist, except the allowlist
// of a later command that names the host exactly.
func (w *Workspace) Approve(ctx context.Context, host string, duration time.Duration) error {
	return control.Approve(ctx, w.inner, host, duration)
}

// Port forwards a TCP port on the host's loopback to a port that a task listens on. See Command.Publish.
type Port struct {
	Host int `json:"host_port"` // 0 asks for a free port, which Task.Ports then names
	Task int `json:"port"`
}

// ParsePort parses [HOSTPORT:]PORT, as the flag --publish takes it.
func ParsePort(spec string) (Port, error) {
	port, err := publish.Parse(spec)
	return Port(port), err
}

// String returns HOSTPORT:PORT.
func (p Port) String() string { return publish.Port(p).String() }
