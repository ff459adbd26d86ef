package session

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/loopback"
	"github.com/ws/ws/internal/net/pasta"
	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
)

// Siblings is shared by commands that run side by side in different workspaces, as attempts do. Each gets a private
// network in place of the host's, so that none can reach another's servers by mistake. What holds for all of their
// sandboxes is said only once.
type Siblings struct{ told sync.Map }

// isNews reports whether none of the siblings has shown a message yet. The receiver may be nil.
func (s *Siblings) isNews(message string) bool {
	if s == nil {
		return true
	}
	_, isTold := s.told.LoadOrStore(message, true)
	return !isTold
}

// separateFromSiblings gives the command a private network if it would share the host's, unless it asked for that.
func (t *task) separateFromSiblings() {
	if t.command.Siblings != nil && t.policy.Net == policy.NetHost && t.command.Sandbox.Net == "" {
		t.policy.Net = policy.NetPrivate
		t.mayShareNetwork = true
	}
}

// doWithoutOwnNetwork readies a command for a machine that refuses namespaces, or fails if the command's policy needs a
// network of its own.
func (t *task) doWithoutOwnNetwork() error {
	switch {
	case t.policy.Net == policy.NetAllowlist, t.policy.Net == policy.NetPrivate && len(t.denied) > 0:
		return fault.New(fault.Failed, "a network allowlist needs user namespaces, which this machine refuses").
			Next("use --net none, or see ws doctor")
	case t.policy.Net != policy.NetPrivate:
		return nil
	case !t.mayShareNetwork:
		return fault.New(fault.Failed, "a private network needs user namespaces, which this machine refuses").
			Next("use --net host, or see ws doctor")
	}
	t.notifyOnce("without user namespaces the attempts share your loopback, and can reach each other's servers; " +
		"-j 1 keeps them apart")
	t.policy.Net = policy.NetHost
	t.private = privateNetwork{}
	run := t.head.Run
	run.Net = t.policy.Net
	run.Proxied = false
	run.Settings = t.settingsHash()
	return nil
}

// privateNetwork is how a new sandbox with --net private is connected. It is zero for any other network.
type privateNetwork struct {
	servers    []netip.AddrPort // the servers on the host's loopback that the sandbox leads to
	link       *pasta.Link      // nil if the proxy is the way out
	whyProxied error
}

// connectPrivately gives a sandbox that is launched, and not yet set up, its way out of a private network. The caller
// must call release after the setup. From then on it is the sandbox that keeps pasta alive.
func (t *task) connectPrivately() (release func(), err error) {
	release = func() {}
	if t.policy.Net != policy.NetPrivate {
		return release, nil
	}
	servers, err := t.hostServers()
	if err != nil {
		return nil, err
	}
	link, whyNot := t.startPasta()
	t.private = privateNetwork{servers: servers, link: link, whyProxied: whyNot}
	t.head.Run.Proxied = link == nil
	if link == nil {
		return release, nil
	}
	t.box.Hold(link.Lifeline...)
	return link.Close, nil
}

func (t *task) startPasta() (*pasta.Link, error) {
	if len(t.denied) > 0 {
		return nil, errors.New("you denied " + text.Some(t.denied, 3) + " in this workspace")
	}
	program, err := pasta.Find(t.project.Getenv("PATH"))
	if err != nil {
		return nil, err
	}
	return pasta.Start(program, t.box.Pid())
}

// mostServers bounds how many of the host's servers a private network leads to. Init hands a command all of their
// sockets in one message, which holds at most 253.
const mostServers = 200

// hostServers returns the servers on the host's loopback that the task is to reach. A port that the command publishes
// is left to the task, whatever listens there on the host.
func (t *task) hostServers() ([]netip.AddrPort, error) {
	servers, err := loopback.Servers()
	servers = slices.DeleteFunc(servers, func(server netip.AddrPort) bool {
		number := int(server.Port())
		return slices.ContainsFunc(t.relayed, func(p publish.Port) bool { return p.Task == number || p.Host == number })
	})
	if len(servers) > mostServers {
		t.notifyOnce(fmt.Sprintf("your loopback has too many servers, so the task can't reach those from port %d up; "+
			"ws approve localhost:PORT adds one", servers[mostServers].Port()))
		servers = servers[:mostServers]
	}
	return servers, err
}

// discloseProxy tells the user if a private network has to make do with the proxy.
func (t *task) discloseProxy() {
	if why := t.private.whyProxied; why != nil {
		t.notifyOnce(why.Error() + ", so the private network reaches other hosts only through a proxy, " +
			"with no DNS or UDP; --net host gives a task the host's own")
	}
}

// resolverFiles returns stand-ins for the list of name servers, if the sandbox can't use the host's list. That file is
// often a link, and the sandbox may have a regular file at any point along the way, so each point gets a stand-in.
func (t *task) resolverFiles() (files []sandbox.File) {
	link := t.private.link
	if link == nil || link.Resolver == "" {
		return nil
	}
	const mostLinks = 8
	for path := pasta.ResolverPath; len(files) < mostLinks; {
		files = append(files, sandbox.File{Path: "/run/ws/resolv.conf", Content: link.Resolver, Covers: path})
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		path = target
	}
	return files
}
