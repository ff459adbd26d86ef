package kube

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

// compact returns part of a manifest as JSON on one line, with its keys in order.
func compact(t *testing.T, part object) string {
	t.Helper()
	data, err := json.Marshal(part)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEachContainerGetsOnlyItsOwnSecrets(t *testing.T) {
	j := Job{Login: "registry-login", Secrets: []string{"KEY=api-keys/first"}}
	task := compact(t, j.task())
	push := compact(t, j.push())
	if !strings.Contains(task, `"secretKeyRef":{"key":"first","name":"api-keys"}`) || strings.Contains(task, LoginDir) {
		t.Errorf("the task is %s", task)
	}
	if !strings.Contains(push, `"mountPath":"`+LoginDir) || strings.Contains(push, "api-keys") {
		t.Errorf("the push is %s", push)
	}
}

func TestNetworkPolicy(t *testing.T) {
	open := compact(t, Job{}.networkPolicy())
	if !strings.Contains(open, `"policyTypes":["Ingress"]`) || strings.Contains(open, `"ingress"`) {
		t.Errorf("with the host's network: %s", open)
	}
	closed := compact(t, Job{Egress: []Destination{{CIDR: "192.0.2.1/32", Port: 443}}}.networkPolicy())
	const rule = `"egress":[{"ports":[{"port":443,"protocol":"TCP"}],"to":[{"ipBlock":{"cidr":"192.0.2.1/32"}}]}]`
	if !strings.Contains(closed, `"policyTypes":["Ingress","Egress"]`) || !strings.Contains(closed, rule) {
		t.Errorf("with none: %s", closed)
	}
}

func TestDeadlineLeavesTimeForOnePodAtATime(t *testing.T) {
	j := Job{Attempts: 5, Jobs: 2, Timeout: 20 * time.Minute, Patience: 10 * time.Minute}
	// Each attempt has an hour with the spare time.
	if got := compact(t, j.job()); !strings.Contains(got, `"activeDeadlineSeconds":18000,`) {
		t.Errorf("got %s", got)
	}
}
