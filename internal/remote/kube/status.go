package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Progress is the state of one attempt, as the cluster reports it.
type Progress struct {
	Stage  Stage
	Pod    string    // the pod's name; "" if there is no pod
	Since  time.Time // when the pod was created, or the Job if there is no pod yet
	Why    string    // why the attempt is Unplaced or Stuck, or is Over with no Digest
	Digest string    // of the pushed result, if the pod is still there to report it
}

// Stage is how far an attempt has got.
type Stage int

// The stages of an attempt.
const (
	NoPod    Stage = iota // the Job has not made the attempt's pod yet
	Starting              // the pod exists, and no container has started
	Unplaced              // no node takes the pod, though one may later
	Stuck                 // the pod's node can't start it
	Running               // a container has started
	Over                  // the pod has ended, or is gone
)

// item is the part of a Job or a Pod that ws reads from kubectl's output.
type item struct {
	Kind     string
	Metadata struct {
		Name              string
		Annotations       map[string]string
		CreationTimestamp time.Time
	}
	Status struct {
		Phase, Reason, Message          string
		Conditions                      []condition
		InitContainerStatuses           []container
		ContainerStatuses               []container
		CompletedIndexes, FailedIndexes string
	}
}

type condition struct{ Type, Status, Reason, Message string }

type container struct {
	Name  string
	State struct {
		Running             *struct{}
		Waiting, Terminated *struct {
			Reason, Message string
			ExitCode        int
		}
	}
}

func progressOf(items []item, attempts int) []Progress {
	all := make([]Progress, attempts)
	at := slices.IndexFunc(items, func(i item) bool { return i.Kind == "Job" })
	for i := range all {
		if at < 0 {
			all[i] = Progress{Stage: Over, Why: "its Job is no longer there"}
		} else {
			all[i] = items[at].withoutPod(i)
		}
	}
	for _, pod := range items {
		index, err := strconv.Atoi(pod.Metadata.Annotations[indexKey])
		if pod.Kind != "Pod" || err != nil || index < 0 || index >= attempts {
			continue
		}
		if own := pod.progress(); own.Stage == Over || all[index].Stage != Over {
			all[index] = own
		}
	}
	return all
}

// withoutPod returns the progress of an attempt as far as the Job's own status tells it.
func (job item) withoutPod(index int) Progress {
	if holds(job.Status.CompletedIndexes, index) || holds(job.Status.FailedIndexes, index) {
		return Progress{Stage: Over, Why: "its pod was evicted or deleted"}
	}
	for _, c := range job.Status.Conditions {
		if c.Type == "Failed" && c.Status == "True" {
			return Progress{Stage: Over, Why: "its Job failed: " + c.Message}
		}
	}
	return Progress{Since: job.Metadata.CreationTimestamp}
}

// holds reports whether a list of indexes, such as "1,3-5", includes index.
func holds(indexes string, index int) bool {
	for span := range strings.SplitSeq(indexes, ",") {
		from, to, _ := strings.Cut(span, "-")
		first, err := strconv.Atoi(from)
		last, _ := strconv.Atoi(cmp.Or(to, from))
		if err == nil && first <= index && index <= last {
			return true
		}
	}
	return false
}

// cannotStart lists the reasons for a container's waiting which mean that its node can't start it.
var cannotStart = []string{
	"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError",
}

func (pod item) progress() Progress {
	s := pod.Status
	p := Progress{Stage: Starting, Pod: pod.Metadata.Name, Since: pod.Metadata.CreationTimestamp}
	for _, c := range s.Conditions {
		if c.Type == "PodScheduled" && c.Status == "False" {
			p.Stage = Unplaced
			p.Why = "its pod was never scheduled: " + c.Message
		}
	}
	for _, c := range slices.Concat(s.InitContainerStatuses, s.ContainerStatuses) {
		waiting := c.State.Waiting
		ended := c.State.Terminated
		switch {
		case waiting != nil && slices.Contains(cannotStart, waiting.Reason):
			p.Stage = Stuck
			p.Why = fmt.Sprintf("its pod can't start (%s): %s", waiting.Reason, waiting.Message)
		case ended != nil && ended.Reason == "OOMKilled":
			p.Why = "its pod was killed for memory (OOMKilled)"
		case ended != nil && ended.ExitCode != 0:
			p.Why = fmt.Sprintf("its container %q ended with status %d: %s",
				c.Name, ended.ExitCode, lastLines(ended.Message))
		case ended != nil && c.Name == PushContainer:
			p.Digest = strings.TrimSpace(ended.Message)
		case ended != nil || c.State.Running != nil:
			p.Stage = Running
		}
	}
	if s.Reason != "" {
		p.Why = fmt.Sprintf("its pod was stopped (%s): %s", s.Reason, s.Message)
	}
	for _, c := range s.Conditions {
		if c.Type == "DisruptionTarget" && c.Status == "True" && s.Reason == "" {
			p.Why = fmt.Sprintf("its pod was evicted (%s): %s", c.Reason, c.Message)
		}
	}
	if s.Phase == "Succeeded" || s.Phase == "Failed" {
		p.Stage = Over
	}
	return p
}

func lastLines(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(len(lines)-2, 0):], "; ")
}
