package cluster

import (
	"context"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/remote/kube"
)

// This file holds a pod to the run's policy, and refuses the run where Kubernetes can't.

const (
	useKubeSecret   = "name a Kubernetes Secret in the key kube.secrets"
	runHereOrAtNone = "run it on this machine, or give --at none to have the project at its real path"
)

func refuse(why, next string) error {
	return fault.New(fault.Usage, "--kube: %s", why).Next("%s", next)
}

// checkPolicy refuses any setting of the run that Kubernetes could not enforce on a pod.
func (s *submission) checkPolicy() error {
	p := s.plan.Policy
	given := s.command.Sandbox
	switch {
	case p.Image == "":
		return refuse("it needs an image to run on", "name one that has the command's tools, with --image")
	case p.At != "" && p.At != policy.RealPath:
		return refuse("a pod can't have the project at "+text.Path(p.At), runHereOrAtNone)
	case len(p.Secret) > 0:
		return refuse("sandbox.secret has no broker there", useKubeSecret)
	case p.Net == policy.NetAllowlist:
		return refuse("a NetworkPolicy can't allow hosts by name, as this profile or --allow-host does",
			"choose --net none or --net host")
	case p.Runtime == policy.GVisor && s.settings.RuntimeClass == "":
		return refuse("the gvisor runtime is the cluster's to give",
			"name its RuntimeClass in the key kube.runtime-class")
	case len(p.KillOn) > 0:
		return refuse("nothing there watches for kill-on", "leave that out")
	case len(given.Share) > 0 || len(given.Cow) > 0 || given.Backend != "" || len(s.command.Publish) > 0:
		return refuse("--share, --cow, --backend and --publish are about this machine", "leave them out")
	}
	return nil
}

// checkWorkDir refuses an image that has its own files where a run on this machine would have the project. A pod can't
// cover those files, so its task might test them, and not the project.
func (s *submission) checkWorkDir(ctx context.Context, base v1.Image) error {
	config, err := base.ConfigFile()
	if err != nil || s.plan.Policy.At == policy.RealPath || path.Join("/", config.Config.WorkingDir) == "/" {
		return err
	}
	covered, err := s.plan.CoveredInImage(ctx)
	if err != nil || covered == "" {
		return err
	}
	return refuse("a pod would have the image's own files at its WORKDIR "+text.Path(covered)+", and not the project",
		runHereOrAtNone)
}

// chooseVariables collects the environment variables that --env names. The variables and the command go into the image,
// so it refuses any that holds a credential.
func (s *submission) chooseVariables() error {
	holdsSecret := func(value string) bool { return len(secrets.Find(value)) > 0 }
	for _, setting := range s.plan.Policy.Env {
		variable, value, isGiven := strings.Cut(setting, "=")
		if !isGiven {
			value = s.workspace.Project.Getenv(variable)
		}
		if secrets.SensitiveVariable(variable, value) || holdsSecret(value) {
			return refuse("the value of "+text.Line(variable)+" would be stored in the registry", useKubeSecret)
		}
		s.env = policy.Set(s.env, variable+"="+value)
	}
	if slices.ContainsFunc(s.command.Argv, holdsSecret) {
		return refuse("the command holds a credential, and would be stored in the registry", useKubeSecret)
	}
	return nil
}

// confineToRegistry lets the pods connect only to the registry. That is the nearest that a pod can come to --net none,
// since the pod must push its result.
func (s *submission) confineToRegistry(ctx context.Context) error {
	for _, network := range s.settings.RegistryCIDRs {
		s.job.Egress = append(s.job.Egress, kube.Destination{CIDR: network})
	}
	if s.job.Egress != nil {
		return nil
	}
	return s.allowHost(ctx, s.registryAddress())
}

// registryAddress returns the registry's HOST:PORT.
func (s *submission) registryAddress() string {
	host := s.repository.RegistryStr()
	if _, _, err := net.SplitHostPort(host); err != nil {
		return host + ":443"
	}
	return host
}

// allowHost lets the pods look up and reach one HOST:PORT, at the addresses that the host has here.
func (s *submission) allowHost(ctx context.Context, hostAndPort string) error {
	host, port, _ := net.SplitHostPort(hostAndPort) // the callers have joined them
	number, _ := strconv.Atoi(port)
	networks, err := lookUp(ctx, host)
	if err != nil {
		return refuse("a NetworkPolicy needs the registry's address: "+err.Error(),
			"list its networks in the key kube.registry-cidrs")
	}
	for _, network := range networks {
		s.job.Egress = append(s.job.Egress, kube.Destination{CIDR: network.String(), Port: number})
		if address := network.Addr().String(); address != host {
			s.job.Aliases = append(s.job.Aliases, kube.HostAlias{IP: address, Hostnames: []string{host}})
		}
	}
	return nil
}

// lookUp returns each of a host's addresses as a network of its own.
func lookUp(ctx context.Context, host string) (networks []netip.Prefix, _ error) {
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, address := range addresses {
		address = address.Unmap()
		networks = append(networks, netip.PrefixFrom(address, address.BitLen()))
	}
	return networks, err
}

// fitNetwork makes sure that the pods can reach each HOST:PORT that a push has contacted, and that under --net none the
// namespace lets them reach nothing else.
func (s *submission) fitNetwork(ctx context.Context, cluster kube.Cluster, contacted []string) error {
	notify := s.workspace.Project.Notify
	if s.job.Egress == nil {
		if looser, _ := cluster.LooserPolicies(ctx, s.job); looser != nil { // this network promises no isolation
			notify("the namespace lets connections in to the pods, by the NetworkPolicy " + text.Some(looser, 3))
		}
		return nil
	}
	others := slices.DeleteFunc(contacted, func(address string) bool { return address == s.registryAddress() })
	reachable := "the registry"
	for _, address := range others {
		if err := s.allowHelper(ctx, address); err != nil {
			return err
		}
		reachable += " and its " + text.Line(address)
	}
	looser, err := cluster.LooserPolicies(ctx, s.job)
	if err != nil {
		return err
	}
	if looser != nil {
		return refuse("--net none can't hold, since the namespace allows its pods more, by the NetworkPolicy "+
			text.Some(looser, 3),
			"have that leave out pods with the label ws.dev/job, or choose another kube.namespace, or --net host")
	}
	notify("a NetworkPolicy will keep the pods from all but " + reachable + "; " +
		"that holds only if the cluster's network enforces those")
	return nil
}

// allowHelper lets the pods reach a HOST:PORT to which the registry sends a push, as for a token. Networks that the
// user has listed are never added to.
func (s *submission) allowHelper(ctx context.Context, address string) error {
	if len(s.settings.RegistryCIDRs) == 0 {
		return s.allowHost(ctx, address)
	}
	// If even the registry seems to be outside them, the pods have other addresses for names than this machine has.
	if s.isAllowed(ctx, s.registryAddress()) && !s.isAllowed(ctx, address) {
		return refuse("a push also needs "+text.Line(address)+", which the key kube.registry-cidrs doesn't allow",
			"add its networks there")
	}
	return nil
}

// isAllowed reports whether the pods may reach any of the addresses that the host of a HOST:PORT has here.
func (s *submission) isAllowed(ctx context.Context, hostAndPort string) bool {
	host, _, _ := net.SplitHostPort(hostAndPort)
	networks, _ := lookUp(ctx, host) // then it has none
	return slices.ContainsFunc(s.job.Egress, func(d kube.Destination) bool {
		return slices.ContainsFunc(networks, d.Holds)
	})
}
