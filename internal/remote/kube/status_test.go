package kube

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func jobWith(status string) string { return `{"kind": "Job", "status": {` + status + `}}` }

func podWith(index int, status string) string {
	annotations := fmt.Sprintf(`{"batch.kubernetes.io/job-completion-index": "%d"}`, index)
	return `{"kind": "Pod", "metadata": {"name": "p", "annotations": ` + annotations + `}, "status": {` + status + `}}`
}

func taskIs(state string) string {
	return `"initContainerStatuses": [{"name": "task", "state": {` + state + `}}]`
}

func pushIs(state string) string {
	return `"containerStatuses": [{"name": "push", "state": {` + state + `}}]`
}

func look(t *testing.T, attempts int, items ...string) []Progress {
	t.Helper()
	var listed []item
	if err := json.Unmarshal([]byte("["+strings.Join(items, ",")+"]"), &listed); err != nil {
		t.Fatal(err)
	}
	return progressOf(listed, attempts)
}

func TestPodStatus(t *testing.T) {
	const (
		failed      = `"phase": "Failed", `
		unscheduled = `"conditions": [{"type": "PodScheduled", "status": "False", "message": "no room"}]`
		preempted   = `"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "Preemption"}]`
	)
	cases := []struct {
		status string
		stage  Stage
		why    string
	}{
		{`"phase": "Pending"`, Starting, ""},
		{unscheduled, Unplaced, "never scheduled: no room"},
		{taskIs(`"waiting": {"reason": "PodInitializing"}`), Starting, ""},
		{taskIs(`"waiting": {"reason": "ImagePullBackOff"}`), Stuck, "can't start (ImagePullBackOff)"},
		{taskIs(`"running": {}`), Running, ""},
		{taskIs(`"terminated": {"exitCode": 0}`), Running, ""}, // it has yet to push
		{failed + taskIs(`"terminated": {"reason": "OOMKilled", "exitCode": 137}`), Over, "killed for memory"},
		{failed + pushIs(`"terminated": {"exitCode": 1, "message": "a\nb\nc\n"}`), Over, "status 1: b; c"},
		{failed + `"reason": "Evicted", "message": "disk"`, Over, "stopped (Evicted): disk"},
		{failed + preempted, Over, "evicted (Preemption)"},
	}
	for _, c := range cases {
		got := look(t, 1, jobWith(""), podWith(0, c.status))[0]
		isWhyRight := strings.Contains(got.Why, c.why) && (got.Why == "") == (c.why == "")
		if got.Stage != c.stage || !isWhyRight || got.Digest != "" {
			t.Errorf("%s\ngot %+v, want stage %d and %q", c.status, got, c.stage, c.why)
		}
	}
}

func TestOnlyThePushGivesADigest(t *testing.T) {
	task := taskIs(`"terminated": {"message": "sha256:forged"}`)
	push := pushIs(`"terminated": {"message": "sha256:pushed\n"}`)
	got := look(t, 2, jobWith(""), podWith(0, task), podWith(1, `"phase": "Succeeded", `+task+", "+push))
	if got[0].Digest != "" || got[1].Digest != "sha256:pushed" || got[1].Stage != Over {
		t.Errorf("got %+v", got)
	}
}

func TestAttemptsWithoutPods(t *testing.T) {
	cases := map[string][]Stage{
		``:                            {NoPod, NoPod, NoPod, NoPod, NoPod},
		`"completedIndexes": "0,2-3"`: {Over, NoPod, Over, Over, NoPod},
		`"completedIndexes": "1", "failedIndexes": "4"`:        {NoPod, Over, NoPod, NoPod, Over},
		`"conditions": [{"type": "Failed", "status": "True"}]`: {Over, Over, Over, Over, Over},
	}
	for status, want := range cases {
		// Pods whose index is none of the job's count for nothing.
		all := look(t, len(want), jobWith(status), podWith(-1, ""), podWith(len(want), ""))
		for i, got := range all {
			if got.Stage != want[i] {
				t.Errorf("%s: attempt %d is %+v", status, i, got)
			}
		}
	}
}

func TestAResultOutlivesItsJob(t *testing.T) {
	pushed := `"phase": "Succeeded", ` + pushIs(`"terminated": {"message": "sha256:pushed"}`)
	got := look(t, 2, podWith(0, pushed), podWith(1, taskIs(`"running": {}`)))
	if got[0].Digest != "sha256:pushed" {
		t.Errorf("the attempt that had ended is %+v", got[0])
	}
	if got[1].Stage != Over || !strings.Contains(got[1].Why, "no longer there") {
		t.Errorf("the other is %+v", got[1])
	}
}
