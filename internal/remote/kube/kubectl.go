package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/policy"
)

// Cluster is one namespace of a cluster, reached through the user's kubectl. An empty Context or Namespace means
// kubectl's default. A Cluster is stored, as JSON.
type Cluster struct {
	Context   string   `json:"context,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Env       []string `json:"-"` // kubectl's environment, whose PATH is searched for kubectl
}

func (c Cluster) program() (string, error) {
	for _, dir := range filepath.SplitList(policy.Get(c.Env, "PATH")) {
		if path, err := exec.LookPath(dir + "/kubectl"); err == nil && filepath.IsAbs(dir) {
			return path, nil
		}
	}
	return "", fault.New(fault.Failed, "--kube needs kubectl, and there is none on PATH").
		Next("install it, and check that kubectl get pods works")
}

func (c Cluster) run(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	program, err := c.program()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	if c.Context != "" {
		cmd.Args = append(cmd.Args, "--context="+c.Context)
	}
	if c.Namespace != "" {
		cmd.Args = append(cmd.Args, "--namespace="+c.Namespace)
	}
	var said bytes.Buffer
	cmd.Env = c.Env
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = &said
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(said.String()), "\n")
		return nil, fault.New(fault.Failed, "kubectl %s: %.600s (%w)", args[0], lines[len(lines)-1], err).
			Next("check the context, the namespace and your rights there")
	}
	return out, nil
}

// Resolve fills in the context and the namespace that kubectl would use now, so that later calls reach the same ones
// even if the user switches context.
func (c *Cluster) Resolve(ctx context.Context) error {
	if _, err := c.program(); err != nil {
		return err
	}
	both := `jsonpath={.current-context}{"\n"}{.contexts[0].context.namespace}`
	out, err := c.run(ctx, nil, "config", "view", "--minify", "-o", both)
	if err != nil && c.Context != "" {
		return err
	}
	// In a pod there is no context.
	if name, namespace, _ := strings.Cut(string(out), "\n"); name != "" {
		c.Context = cmp.Or(c.Context, name)
		c.Namespace = cmp.Or(c.Namespace, namespace, "default")
	}
	return nil
}

// Create creates a Job and its NetworkPolicy. The policy exists before any pod does, and is deleted along with the Job.
func (c Cluster) Create(ctx context.Context, j Job) error {
	manifests := j.Manifests()
	if _, err := c.run(ctx, manifests[0], "create", "--dry-run=none", "-f", "-"); err != nil {
		return err
	}
	uid, err := c.run(ctx, manifests[1], "create", "--dry-run=none", "-f", "-", "-o", "jsonpath={.metadata.uid}")
	if err != nil {
		return err
	}
	owner := fmt.Sprintf(`{"metadata":{"ownerReferences":[{"apiVersion":"batch/v1","kind":"Job","name":%q,"uid":%q}]}}`,
		j.Name, uid)
	_, _ = c.run(ctx, nil, "patch", "networkpolicy", j.Name, "--type=merge", "-p", owner) // Delete deletes it anyway
	return nil
}

// delete deletes objects, if they exist. The user's kuberc may give kubectl delete other defaults, and the one that
// Kubernetes suggests makes it ask first, delete nothing and succeed. Turning the kuberc off would also lift its limits
// on credential plugins, so flags override it instead.
func (c Cluster) delete(ctx context.Context, args ...string) error {
	flags := []string{"--ignore-not-found", "--interactive=false", "--dry-run=none", "--cascade=background"}
	_, err := c.run(ctx, nil, slices.Concat([]string{"delete"}, args, flags)...)
	return err
}

// Delete deletes a Job, its pods and its NetworkPolicy. It succeeds only once it has seen that the Job and the pods are
// gone.
func (c Cluster) Delete(ctx context.Context, name string) error {
	if err := c.delete(ctx, "job", name, "--wait=false"); err != nil {
		return err
	}
	const tries = 3 // the Job controller may have been about to make a pod
	for range tries {
		if err := c.delete(ctx, "pods", "-l", jobLabel+"="+name, "--wait=true", "--timeout=60s"); err != nil {
			return err
		}
		left, err := get[item](ctx, c, "jobs,pods", "-l", jobLabel+"="+name)
		if err != nil {
			return err
		}
		if len(left) == 0 {
			return c.delete(ctx, "networkpolicy", name)
		}
	}
	return fault.New(fault.Failed, "the Job %s, or a pod of it, is still there after kubectl delete", name).
		Next("see what holds it: kubectl describe jobs,pods -l %s=%s", jobLabel, name)
}

// DeletePod deletes one pod without waiting, to make room for the next attempt.
func (c Cluster) DeletePod(ctx context.Context, name string) error {
	return c.delete(ctx, "pod", name, "--wait=false")
}

// get lists objects, with the fields that T has.
func get[T any](ctx context.Context, c Cluster, args ...string) ([]T, error) {
	flags := []string{"-o", "json", "--all-namespaces=false", "--ignore-not-found=false"} // whatever a kuberc says
	out, err := c.run(ctx, nil, slices.Concat([]string{"get"}, args, flags)...)
	if err != nil {
		return nil, err
	}
	var listed struct{ Items []T }
	if err := json.Unmarshal(out, &listed); err != nil {
		return nil, fmt.Errorf("kubectl get: %w", err)
	}
	return listed.Items, nil
}

// Poll returns the progress of each attempt of the named Job.
func (c Cluster) Poll(ctx context.Context, name string, attempts int) ([]Progress, error) {
	// The Job is listed first, so that a pod which the Job counts as ended has ended in the list of pods too.
	items, err := get[item](ctx, c, "jobs,pods", "-l", jobLabel+"="+name)
	if err != nil {
		return nil, err
	}
	return progressOf(items, attempts), nil
}

// WhyNoPods returns the cluster's reason why a Job can't make pods, such as a quota. It returns "" if no reason is
// known.
func (c Cluster) WhyNoPods(ctx context.Context, name string) string {
	selector := "reason=FailedCreate,involvedObject.name=" + name
	latest := "jsonpath={.items[-1:].message}"
	out, _ := c.run(ctx, nil, "get", "events", "--field-selector", selector, "-o", latest) // an error leaves it unknown
	return string(out)
}
