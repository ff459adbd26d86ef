package workspace

import (
	"context"
	"time"

	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/run/control"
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

// Requests lists what tasks were refused, the grants still in force, and the denials.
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

// Approve lets the workspace's tasks, running or to come, connect to host for a
// while. A duration of 0 denies it instead, over earlier grants and any allowlist,
// except that of a later command which names the host exactly.
func (w *Workspace) Approve(ctx context.Context, host string, duration time.Duration) error {
	return control.Approve(ctx, w.inner, host, duration)
}

// Port leads from a TCP port on the host's loopback to one that a task listens on.
type Port struct {
	Host int `json:"host_port"`
	Task int `json:"port"`
}

// ParsePort reads [HOSTPORT:]PORT, as --publish takes it.
func ParsePort(spec string) (Port, error) {
	port, err := publish.Parse(spec)
	return Port(port), err
}

// String gives HOSTPORT:PORT.
func (p Port) String() string { return publish.Port(p).String() }
