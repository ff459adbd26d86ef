package cluster

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/remote/kube"
)

// This file holds a pod to the run's policy, and refuses the run where Kubernetes can't.

const useKubeSecret = "name a Kubernetes Secret in the key kube.secrets"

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
	host, port, err := net.SplitHostPort(s.repository.RegistryStr())
	if err != nil {
		host, port = s.repository.RegistryStr(), "443"
	}
	number, _ := strconv.Atoi(port) // the name was checked
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return refuse("a NetworkPolicy needs the registry's address: "+err.Error(),
			"list its networks in the key kube.registry-cidrs")
	}
	for _, address := range addresses {
		address = address.Unmap()
		itAlone := netip.PrefixFrom(address, address.BitLen())
		s.job.Egress = append(s.job.Egress, kube.Destination{CIDR: itAlone.String(), Port: number})
		if address.String() != host {
			s.job.Aliases = append(s.job.Aliases, kube.HostAlias{IP: address.String(), Hostnames: []string{host}})
		}
	}
	return nil
}
