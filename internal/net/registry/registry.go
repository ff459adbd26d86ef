// Package registry is how ws talks to an OCI registry: with the user's Docker credentials,
// with little patience for one that stalls, and with errors that say what to do.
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

// Patience is how long a registry may neither send nor take a byte.
var Patience = 15 * time.Second

// ErrMissing means that a registry has nothing of that name.
var ErrMissing = errors.New("does not have it")

// Platform is this machine's.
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

// Visit is one exchange with a registry. It must be closed.
type Visit struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	silence   *time.Timer
	transport *http.Transport
	host      string
}

// Begin starts one with the registry of a repository.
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

// Busy says that the silence is ours, as while what has arrived is being written.
func (v *Visit) Busy() { v.silence.Reset(Patience) }

// Rest says that nothing is awaited until the next exchange.
func (v *Visit) Rest() { v.silence.Stop() }

// Close ends the visit.
func (v *Visit) Close() {
	v.silence.Stop()
	v.cancel(nil)
	v.transport.CloseIdleConnections()
}

// Options are for the functions of package remote.
func (v *Visit) Options() []remote.Option {
	return []remote.Option{
		remote.WithContext(v.ctx),
		remote.WithTransport(v.transport),
		remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(Platform()),
		remote.WithUserAgent("ws"),
	}
}

// Explain gives an error of the visit its cause and a next step.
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
