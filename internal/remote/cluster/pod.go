package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/net/registry"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/remote/artifact"
	"github.com/ws/ws/internal/remote/handoff"
	"github.com/ws/ws/internal/remote/kube"
	"github.com/ws/ws/overlay"
)

// A pod gets no user namespace, and is itself the sandbox. So the task works on a copy of the snapshot, as on the copy
// backend, and the task's step is the difference between the copy and the snapshot.

// Places in a pod.
const (
	podSnapshot    = "/.ws/project"
	podHome        = "/.ws/home" // it has the settings of git, and is HOME if the image has no home
	ordersFile     = "/.ws/orders.json"
	resultFile     = kube.OutDir + "/result.ws"
	terminationLog = "/dev/termination-log" // Kubernetes puts this file in the pod's status
)

// orders tell a pod what to run, where, and within which limits. They are stored in the pod's image, as JSON.
type orders struct {
	Argv, Env       []text.Raw
	Root, Dir, Home text.Raw
	Workspace       string
	Timeout         time.Duration
	Tasks           int
	Secrets         []string // each VARIABLE=SECRET/KEY
}

// Serve does the work of one of a pod's containers if this process is that container's first, and then never
// returns. In any other process it returns at once.
func Serve() {
	if len(os.Args) < 2 || os.Args[0] != kube.Program || os.Getpid() != 1 {
		return
	}
	if err := serveContainer(os.Args[1], os.Args[len(os.Args)-1]); err != nil {
		fmt.Fprintln(os.Stderr, "ws:", err)
		_ = os.WriteFile(terminationLog, []byte(err.Error()), 0o666) // otherwise Kubernetes reports the log's end
		os.Exit(1)
	}
	os.Exit(0)
}

func serveContainer(container, destination string) error {
	ctx := registry.WithoutStorage(context.Background()) // a NetworkPolicy may not allow that host
	index, err := strconv.Atoi(os.Getenv("JOB_COMPLETION_INDEX"))
	switch {
	case err != nil:
		return err
	case container == kube.CheckContainer:
		return proveFromPod(ctx, destination)
	case container == kube.TaskContainer:
		return attemptInPod(ctx, index)
	}
	return pushFromPod(ctx, resultTag(destination, index))
}

func attemptInPod(ctx context.Context, index int) error {
	var o orders
	data, err := os.ReadFile(ordersFile)
	if err == nil {
		err = json.Unmarshal(data, &o)
	}
	if err != nil {
		return err
	}
	root := overlay.Root{Path: podSnapshot, Upper: string(o.Root), Copied: true}
	noLayers := overlay.Store{Dir: podHome + "/.none", Project: podSnapshot}
	scanner := &overlay.Scanner{Store: noLayers, Roots: []overlay.Root{root}}
	if err := scanner.Copy(root); err != nil {
		return err
	}
	scanner.Start = time.Now().UnixNano()
	fsx.WaitForTick(scanner.Start)

	output := text.NewExcerpt(2 << 20)
	said := io.MultiWriter(output, os.Stdout)
	step, err := o.run(index+1, said)
	if err != nil {
		return err
	}
	return packResult(ctx, scanner, step, func(notices []string) []byte {
		for _, notice := range notices {
			fmt.Fprintln(said, "ws:", notice)
		}
		kept, _ := output.Take()
		return []byte(o.masked(kept))
	})
}

// masked returns a command's output with credentials masked, since the output is stored in the registry.
func (o orders) masked(output string) string {
	for _, secret := range o.Secrets {
		variable, _, _ := strings.Cut(secret, "=")
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" {
			output = strings.ReplaceAll(output, value, secrets.MaskPrefix+variable+"]")
		}
	}
	return secrets.Mask(output)
}

// packResult writes the task's changes to resultFile, as an artifact with one step. output is used as
// handoff.Departure.Output.
func packResult(ctx context.Context, scanner *overlay.Scanner, step artifact.Step, output func([]string) []byte) error {
	entries, err := scanner.ScanRunning()
	if err != nil {
		return err
	}
	env := policy.Set(os.Environ(), "HOME=/nonexistent", "TMPDIR="+kube.OutDir)
	repo := gitrepo.Around(podSnapshot, fsx.Parent(podSnapshot), env)
	// A pod has a repository of its own, which nobody else changes.
	entries = gitmerge.Seal(repo, gitmerge.Step{
		Entries:    entries,
		Found:      scanner.AtStart,
		Pending:    func() []overlay.Entry { return nil },
		Frozen:     func() gitdir.Layered { return nil },
		HasChanged: func(string) bool { return false },
	}).Changes
	scratch, err := os.MkdirTemp(kube.OutDir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	d := &handoff.Departure{
		Builder:  &artifact.Builder{Dir: scratch},
		Options:  plan.Options{Root: podSnapshot, Home: fsx.Parent(podSnapshot), Env: env},
		Base:     control.BaseOf(repo.HEAD()).Commit,
		Output:   output,
		Salvages: true,
	}
	step.Blob, err = d.Step(ctx, entries)
	step.Lost = d.Lost()
	if err := cmp.Or(err, d.CheckSecrets()); err != nil {
		return err
	}
	// The result may build on the workspace's own commits, which the real repository lacks, so it names no commit as
	// needed.
	result, err := d.Builder.Finish(artifact.Summary{Commit: d.Base, Steps: []artifact.Step{step}}, nil)
	if err != nil {
		return err
	}
	return result.WriteFile(resultFile)
}

// pushFromPod pushes resultFile to place, and reports the digest in the pod's status. It reads the file as it would any
// artifact, since the task could have written the file.
func pushFromPod(ctx context.Context, place string) error {
	reference, err := registry.Parse(place)
	if err != nil {
		return err
	}
	result, err := artifact.OpenFile(resultFile)
	if err != nil {
		return err
	}
	err = persist(ctx, pushPatience, func(ctx context.Context) error {
		_, err := result.Push(ctx, reference)
		return err
	})
	if err != nil {
		return err
	}
	return os.WriteFile(terminationLog, []byte(result.Digest), 0o666)
}
