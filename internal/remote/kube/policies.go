package kube

import (
	"context"
	"net/netip"
	"slices"
)

// NetworkPolicies add up: a pod may do whatever any policy that selects it allows. So a Job's own policy can't close
// what another policy in the namespace opens. This file finds those others.

// networkPolicy is the part of a NetworkPolicy that ws reads.
type networkPolicy struct {
	Metadata struct{ Name string }
	Spec     struct {
		PodSelector selector
		PolicyTypes []string
		Ingress     []struct{}
		Egress      []egressRule
	}
}

type selector struct {
	MatchLabels      map[string]string
	MatchExpressions []requirement
}

type requirement struct {
	Key, Operator string
	Values        []string
}

// egressRule allows connections to any of To, on any of Ports. An empty list means all.
type egressRule struct {
	To    []struct{ IPBlock struct{ CIDR string } }
	Ports []struct {
		Protocol string
		Port     any // a number or a name
		EndPort  int
	}
}

// LooserPolicies returns the names of the namespace's policies that would let a Job's pods do what its own forbids.
func (c Cluster) LooserPolicies(ctx context.Context, j Job) (names []string, _ error) {
	policies, err := get[networkPolicy](ctx, c, "networkpolicies")
	for _, p := range policies {
		if p.loosens(j) {
			names = append(names, p.Metadata.Name)
		}
	}
	return names, err
}

func (p networkPolicy) loosens(j Job) bool {
	letsIn := slices.Contains(p.Spec.PolicyTypes, "Ingress") && len(p.Spec.Ingress) > 0
	letsOut := slices.Contains(p.Spec.PolicyTypes, "Egress") && j.Egress != nil &&
		slices.ContainsFunc(p.Spec.Egress, func(rule egressRule) bool { return !rule.isWithin(j.Egress) })
	return (letsIn || letsOut) && p.Spec.PodSelector.maySelect(j)
}

// anyValue stands for a label's value that differs from pod to pod, or is not known yet.
const anyValue = ""

// maySelect reports whether the selector can match one of a Job's pods.
func (s selector) maySelect(j Job) bool {
	labels := map[string]string{ // the Job controller adds all but the first
		jobLabel: j.Name, "job-name": j.Name, "batch.kubernetes.io/job-name": j.Name,
		"controller-uid": anyValue, "batch.kubernetes.io/controller-uid": anyValue, indexKey: anyValue,
	}
	all := slices.Clone(s.MatchExpressions)
	for key, value := range s.MatchLabels {
		all = append(all, requirement{key, "In", []string{value}})
	}
	return !slices.ContainsFunc(all, func(r requirement) bool { return r.rulesOut(labels) })
}

func (r requirement) rulesOut(labels map[string]string) bool {
	value, exists := labels[r.Key]
	isKnown := value != anyValue
	switch r.Operator {
	case "In":
		return !exists || isKnown && !slices.Contains(r.Values, value)
	case "NotIn":
		return isKnown && slices.Contains(r.Values, value)
	case "Exists":
		return !exists
	case "DoesNotExist":
		return exists
	}
	return false
}

// isWithin reports whether the rule allows nothing beyond the destinations.
func (rule egressRule) isWithin(allowed []Destination) bool {
	for _, peer := range rule.To {
		network, err := netip.ParsePrefix(peer.IPBlock.CIDR) // a peer that selects pods has none
		covers := func(d Destination) bool { return d.Holds(network) && rule.isOnlyOn(d.Port) }
		if err != nil || !slices.ContainsFunc(allowed, covers) {
			return false
		}
	}
	return len(rule.To) > 0
}

// isOnlyOn reports whether the rule allows no port but a Destination's.
func (rule egressRule) isOnlyOn(port int) bool {
	if port == 0 {
		return true
	}
	for _, p := range rule.Ports {
		if p.Protocol != "TCP" || p.Port != float64(port) || p.EndPort > port {
			return false
		}
	}
	return len(rule.Ports) > 0
}

// Holds reports whether all of a network is within the destination's.
func (d Destination) Holds(network netip.Prefix) bool {
	own, _ := netip.ParsePrefix(d.CIDR) // a bad one contains nothing
	return own.Contains(network.Addr()) && own.Bits() <= network.Bits()
}
