package session

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/sandbox"
)

// openPorts takes the host's ports that the command publishes.
func (t *task) openPorts() error {
	for _, port := range t.policy.Publish {
		if t.policy.Net == policy.NetHost && port.Host == port.Task {
			const notice = "port %d needs no publishing: the task has the host's network, " +
				"and is reachable on whatever address it listens on"
			t.notifyOnEntry(fmt.Sprintf(notice, port.Host))
			continue
		}
		t.relayed = append(t.relayed, port)
	}
	if len(t.relayed) == 0 {
		return nil
	}
	if err := t.checkPortsAreTheTasks(); err != nil {
		return err
	}
	var err error
	t.relay, err = publish.Open(t.relayed)
	if err != nil {
		return err
	}
	for i, port := range t.relay.Ports() {
		if asked := t.relayed[i]; asked.Host == publish.AnyPort {
			const notice = "the task's port %d is published at localhost:%d"
			t.notifyOnEntry(fmt.Sprintf(notice, port.Task, port.Host))
			t.policy.Publish[slices.Index(t.policy.Publish, asked)] = port
			t.relayed[i] = port
		}
	}
	return nil
}

// checkPortsAreTheTasks refuses a port on which ws itself listens in the task's network. The task could not listen
// there, and a connection might loop for ever.
func (t *task) checkPortsAreTheTasks() error {
	for _, port := range t.relayed {
		isRelayed := func(other publish.Port) bool { return other.Host == port.Task }
		if t.policy.Net == policy.NetHost && slices.ContainsFunc(t.relayed, isRelayed) {
			const problem = "can't publish %s: the task has the host's network, where port %d is published too"
			return fault.New(fault.Usage, problem, port, port.Task).Next("choose host ports that the task doesn't use")
		}
		isForwarded := func(address sandbox.Address) bool { return address.Port == port.Task }
		if slices.ContainsFunc(t.forwarded(), isForwarded) {
			const problem = "can't publish %s: the allowlist makes the task's port %d lead to the host's"
			return fault.New(fault.Usage, problem, port, port.Task).
				Next("have the server listen on another port, or drop that --allow-host")
		}
	}
	return nil
}

// checkPublishable refuses to publish ports under an isolation that leaves the task no network to listen on.
func (t *task) checkPublishable(isolation control.Isolation) error {
	if len(t.relayed) == 0 || isolation.Runtime.Mounts() || t.policy.Net == policy.NetHost {
		return nil
	}
	return fault.New(fault.Failed, "can't publish a port: without user namespaces, "+
		"a task with no network can't listen").
		Next("use --net host, or see ws doctor")
}

func (t *task) servePorts() {
	if t.relay != nil {
		t.relay.Serve(t.dial)
	}
}

// dial connects to an address in the task's network.
func (t *task) dial(ctx context.Context, address netip.AddrPort) (*net.TCPConn, error) {
	socket, err := t.box.Dial(ctx, control.SandboxAddress(address))
	if err != nil {
		return nil, fmt.Errorf("connecting to %s in the sandbox: %w", address, err)
	}
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// forwarded returns the host's addresses on which the sandbox listens in its own network.
func (t *task) forwarded() (addresses []sandbox.Address) {
	for _, address := range t.forwards() {
		addresses = append(addresses, control.SandboxAddress(netip.MustParseAddrPort(address)))
	}
	return addresses
}

// closePorts stops the relay. It must be called before the task detaches from the sandbox, which the relay uses. It can
// be repeated.
func (t *task) closePorts() {
	if t.relay != nil {
		t.relay.Close()
	}
}

// describePorts returns the published ports for the audit trail, or "" if there are none.
func describePorts(ports []publish.Port) string {
	if len(ports) == 0 {
		return ""
	}
	var specs []string
	for _, port := range ports {
		specs = append(specs, port.String())
	}
	return "publish=" + strings.Join(specs, ",")
}
