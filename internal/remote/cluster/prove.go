package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/net/registry"
	"github.com/ws/ws/internal/remote/artifact"
	"github.com/ws/ws/overlay"
)

// A pod's work is lost if the pod can't push it. So the push is proved twice before any work is done. This machine
// proves that the registry takes an artifact. Each pod proves that its own login and network let it upload.

// provePush pushes a tiny artifact, of the kind that the pods will push. It returns each HOST:PORT that took part.
func (s *submission) provePush(ctx context.Context) (contacted []string, _ error) {
	scratch, removeScratch, err := s.workspace.Project.Store.Scratch(ctx)
	if err != nil {
		return nil, err
	}
	defer removeScratch()
	proof, err := tinyArtifact(scratch, s.job.Name)
	if err != nil {
		return nil, err
	}
	var noting sync.Mutex
	addresses := map[string]bool{}
	ctx = registry.WithContacts(registry.WithoutStorage(ctx), func(address string) {
		noting.Lock()
		defer noting.Unlock()
		addresses[address] = true
	})
	if _, err := proof.Push(ctx, s.repository.Tag(s.job.Name+"-check")); err != nil {
		failure := fault.New(fault.Failed, "no Job was made, since its results could not be pushed: %w", err)
		if cause, isOurs := errors.AsType[*fault.Error](err); isOurs && cause.Hint != "" {
			return nil, failure.Next("%s", cause.Hint)
		}
		return nil, failure
	}
	return slices.Sorted(maps.Keys(addresses)), nil
}

// tinyArtifact returns an artifact with one step that only prints output. No registry has its blobs yet, if the output
// is new.
func tinyArtifact(dir, output string) (*artifact.Artifact, error) {
	builder := &artifact.Builder{Dir: dir}
	blob, err := builder.Blob(func(w artifact.Writer) error {
		err := w.Add(artifact.Record{Kind: artifact.Output, Size: int64(len(output))})
		_, writeErr := io.WriteString(w, output)
		return errors.Join(err, writeErr)
	})
	if err != nil {
		return nil, err
	}
	return builder.Finish(artifact.Summary{Steps: []artifact.Step{{Blob: blob}}}, nil)
}

// How long a pod waits for the registry. Together they are well within the spare time of a pod's deadline.
const (
	checkPatience = 3 * time.Minute
	pushPatience  = 10 * time.Minute
)

// proveFromPod uploads a new blob of a few bytes. No manifest names the blob, so the registry can collect it.
func proveFromPod(ctx context.Context, results string) error {
	repository, err := name.NewRepository(results)
	if err != nil {
		return err
	}
	blob := static.NewLayer([]byte(overlay.NewID()), types.OCIUncompressedLayer)
	visit := registry.Begin(registry.WithRetries(ctx, checkPatience), repository)
	defer visit.Close()
	if err := remote.WriteLayer(repository, blob, visit.Options()...); err != nil {
		return fmt.Errorf("the command was not run, since the pod can't push a result (see the keys kube.login and "+
			"kube.registry-cidrs): %w", visit.Explain(err))
	}
	return nil
}

// persist calls try until it succeeds or patience has passed. It is for a push that has been proved, so it takes any
// failure for one that may pass.
func persist(ctx context.Context, patience time.Duration, try func(context.Context) error) error {
	deadline := time.Now().Add(patience)
	for pause := time.Second; ; pause = min(2*pause, time.Minute) {
		err := try(registry.WithRetries(ctx, time.Until(deadline)))
		if err == nil || time.Until(deadline) < pause {
			return err
		}
		fmt.Fprintf(os.Stderr, "ws: %v; trying again in %v\n", err, pause)
		time.Sleep(pause)
	}
}
