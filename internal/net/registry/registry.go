// Package registry sets up every exchange between ws and an OCI registry. An exchange uses the user's Docker
// credentials, gives up on a registry that stalls, and fails with errors that say what to do.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/ws/ws/internal/base/fault"
)

// Patience is how long a registry may neither send nor accept a byte before a Visit is cancelled.
var Patience = 15 * time.Second

// ErrMissing means that a registry has nothing under the requested name.
var ErrMissing = errors.New("does not have it")

// Platform returns the platform of the images that this machine can run.
func Platform() v1.Platform { return v1.Platform{OS: "linux", Architecture: runtime.GOARCH} }

// Parse reads a reference, such as debian:13 or registry.example.com/team/work@sha256:….
func Parse(reference string) (name.Reference, error) {
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return nil, fault.New(fault.Usage, "%.200q is not a registry reference", reference).
			Next("write it as HOST/NAME:TAG, in lower case")
	}
	return parsed, nil
}

// Visit is a series of requests to one registry, with a timer that cancels them if the registry stays silent for
// Patience. A Visit must be closed.
type Visit struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	silence   *time.Timer
	transport *http.Transport
	host      string
}

// Begin starts a visit to the registry that holds a repository.
func Begin(ctx context.Context, repository name.Repository) *Visit {
	v := &Visit{host: repository.RegistryStr(), transport: remote.DefaultTransport.(*http.Transport).Clone()}
	v.ctx, v.cancel = context.WithCancelCause(ctx)
	v.silence = time.AfterFunc(Patience, func() { v.cancel(fmt.Errorf("%s has been silent for %v", v.host, Patience)) })
	dial := v.transport.DialContext
	v.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watched{conn, v}, nil
	}
	return v
}

// Busy restarts the timer. Call it when ws is the cause of a silence, as while it writes out what has arrived.
func (v *Visit) Busy() { v.silence.Reset(Patience) }

// Rest stops the timer until Busy is called or bytes move again. Call it when no reply is awaited.
func (v *Visit) Rest() { v.silence.Stop() }

// Close ends the visit.
func (v *Visit) Close() {
	v.silence.Stop()
	v.cancel(nil)
	v.transport.CloseIdleConnections()
}

// Options returns the options that make a function of package remote part of the visit.
func (v *Visit) Options() []remote.Option {
	return []remote.Option{
		remote.WithContext(v.ctx),
		remote.WithTransport(v.transport),
		remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(Platform()),
		remote.WithUserAgent("ws"),
	}
}

// Explain turns an error from one of the visit's requests into an error that names the cause and a next step.
func (v *Visit) Explain(err error) error {
	if _, isOurs := errors.AsType[*fault.Error](err); err == nil || isOurs {
		return err
	}
	if v.ctx.Err() != nil {
		return fault.New(fault.Failed, "%w", context.Cause(v.ctx)).
			Next("check the network and the registry, then try again")
	}
	refusal, _ := errors.AsType[*transport.Error](err)
	_, isNetwork := errors.AsType[net.Error](err)
	switch {
	case refusal != nil && (refusal.StatusCode == http.StatusUnauthorized ||
		refusal.StatusCode == http.StatusForbidden):
		return fault.New(fault.Failed, "%s wants a login, or another one: %.300w", v.host, err).
			Next("check the name, and run: docker login %s", v.host)
	case refusal != nil && refusal.StatusCode == http.StatusNotFound:
		return fault.New(fault.Failed, "%s %w: %.300w", v.host, ErrMissing, err).Next("check the name and the tag")
	case refusal != nil || isNetwork:
		return fault.New(fault.Failed, "%.600w", err).Next("check the network and the registry, then try again")
	}
	return err
}

// watched is a connection that restarts its visit's timer whenever bytes move.
type watched struct {
	net.Conn
	visit *Visit
}

func (c watched) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.visit.Busy()
	}
	return n, err
}

func (c watched) Write(p []byte) (int, error) {
	defer c.visit.Busy()
	return c.Conn.Write(p)
}
