package main

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"runtime"
	"sync"
	"time"
)

// The program "stand-in-node DIR" does a kubelet's job for the tests, and changes nothing outside DIR.
// This file is its side of the API, and nodepod_test.go really runs each pod's image and commands.

const nodeName = "stand-in"

// pod has the fields that the stand-in acts on.
type pod struct {
	Metadata struct {
		Name, Namespace, UID string
		Annotations          map[string]string
		DeletionTimestamp    *time.Time
	}
	Spec struct {
		InitContainers, Containers []podContainer
		ImagePullSecrets           []struct{ Name string }
		HostAliases                []struct {
			IP        string
			Hostnames []string
		}
		SecurityContext struct{ RunAsUser, RunAsGroup int }
		Volumes         []struct {
			Name   string
			Secret *struct {
				SecretName string
				Items      []struct{ Key, Path string }
			}
		}
	}
}

type podContainer struct {
	Name, Image string
	Command     []string
	Env         []struct {
		Name, Value string
		ValueFrom   struct {
			SecretKeyRef *struct{ Name, Key string }
			FieldRef     *struct{}
		}
	}
	Resources    struct{ Limits struct{ Memory string } }
	VolumeMounts []struct {
		Name, MountPath string
		ReadOnly        bool
	}
}

func (p pod) path() string {
	return "namespaces/" + p.Metadata.Namespace + "/pods/" + p.Metadata.Name
}

type node struct {
	dir    string
	client http.Client

	unpacking sync.Mutex
	roots     map[string]string // by image
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func standInNode() {
	n := &node{dir: os.Args[1], roots: map[string]string{}}
	// The server is the test's own, in the test's own network.
	n.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	room := object{"cpu": "64", "memory": "64Gi", "ephemeral-storage": "1Ti", "pods": "100"}
	_, err := n.call("POST", "nodes", object{
		"metadata": object{
			"name":   nodeName,
			"labels": object{"kubernetes.io/os": "linux", "kubernetes.io/arch": runtime.GOARCH},
		},
		"status": object{"capacity": room, "allocatable": room},
	})
	must(err)
	n.watchPods()
}

// watchPods starts each pod that the scheduler gives it, and stops it when that is deleted.
func (n *node) watchPods() {
	reply, err := n.send("GET", "pods?watch=1&resourceVersion=0&fieldSelector=spec.nodeName="+nodeName, nil)
	must(err)
	stoppers := map[string]func(){}
	for events := json.NewDecoder(reply); ; {
		var event struct{ Object pod }
		must(events.Decode(&event))
		p := event.Object
		if stoppers[p.Metadata.UID] == nil {
			deleted := make(chan struct{})
			stoppers[p.Metadata.UID] = sync.OnceFunc(func() { close(deleted) })
			go n.keep(p, deleted)
		}
		if p.Metadata.DeletionTimestamp != nil {
			stoppers[p.Metadata.UID]()
		}
	}
}

// keep sees a pod through its whole life.
func (n *node) keep(p pod, deleted <-chan struct{}) {
	run := &podRun{node: n, pod: p, deleted: deleted, states: map[string]object{}}
	run.report(run.all())
	<-deleted
	_, _ = n.call("DELETE", p.path()+"?gracePeriodSeconds=0", nil) // one that has ended goes by itself
}

func (n *node) secret(namespace, name, key string) ([]byte, error) {
	reply, err := n.call("GET", "namespaces/"+namespace+"/secrets/"+name, nil)
	var secret struct{ Data map[string][]byte }
	if err := errors.Join(err, json.Unmarshal(reply, &secret)); err != nil {
		return nil, fmt.Errorf("secret %q not found", name)
	}
	return secret.Data[key], nil
}

func (n *node) call(method, path string, body object) ([]byte, error) {
	reply, err := n.send(method, path, body)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return io.ReadAll(reply)
}

func (n *node) send(method, path string, body object) (io.ReadCloser, error) {
	var data []byte
	if body != nil {
		data, _ = json.Marshal(body) // it has only plain values
	}
	request, err := http.NewRequest(method, "https://127.0.0.1:6443/api/v1/"+path, bytes.NewReader(data))
	must(err)
	request.Header.Set("Authorization", "Bearer admin")
	request.Header.Set("Content-Type", "application/json")
	if method == "PATCH" {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	reply, err := n.client.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode >= http.StatusMultipleChoices {
		defer reply.Body.Close()
		said, _ := io.ReadAll(reply.Body)
		return nil, fmt.Errorf("%s %s: %s", method, path, said)
	}
	return reply.Body, nil
}
