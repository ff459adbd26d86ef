// Package kube is what ws knows of Kubernetes: the objects that ws creates (manifests.go), how to call the user's
// kubectl (kubectl.go), and what a pod's status means (status.go). It knows nothing of workspaces; package cluster
// does.
//
// A Job has one pod for each attempt at a command, and no attempt is made twice. A pod has three containers, which
// run one after the other. The check container proves that the pod can upload. The task container runs the command, and
// is the only one without the registry's login. The push container uploads the result.
//
// A namespace has rules of its own, which a Job must fit: quotas (resources.go) and NetworkPolicies (policies.go).
//
// The package has its own types for the few fields that it needs, since importing k8s.io/client-go would add 10 ms to
// the start of every command.
package kube
