// Package kube is what ws knows of Kubernetes: the objects that it makes, the user's
// kubectl, and what a pod's status means. It knows nothing of workspaces.
//
// It has types of its own for the few fields that it needs, since k8s.io/client-go
// would add 10 ms to the start of every command.
package kube

import (
	"encoding/json"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// What a pod's image has, and where its volumes are.
const (
	Program   = "/.ws/ws"
	OutDir    = "/.ws/out"
	LoginDir  = "/.ws/login"
	Authority = "/.ws/authorities.pem"
	User      = 65532
)

// The two containers of a pod, whose names are also Program's argument. The first has ended before the second starts.
const (
	TaskContainer = "task"
	PushContainer = "push"
)

const jobLabel = "ws.dev/job"

// Job is some attempts at one command.
type Job struct {
	Name, Image    string
	Namespace      string // "" leaves it to kubectl
	Command        string // for people
	Results        string // the repository that pods push to
	Attempts, Jobs int

	Timeout      time.Duration // of the command; 0 for none
	Patience     time.Duration // for a pod to start
	Memory, Disk int64
	CPUs         float64

	// Egress lists all that a pod may connect to, unless it is nil. Aliases then stand in for DNS.
	Egress  []Destination
	Aliases []HostAlias

	RuntimeClass string
	NodeSelector []string // each LABEL=VALUE
	Login        string
	Secrets      []string // each VARIABLE=SECRET/KEY
}

// Destination is a network, and a port or 0 for any.
type Destination struct {
	CIDR string
	Port int
}

// HostAlias is a line of a pod's /etc/hosts.
type HostAlias struct {
	IP        string   `json:"ip"`
	Hostnames []string `json:"hostnames"`
}

// object is part of a manifest. Those are only ever written, so a map reads most like their documentation.
type object map[string]any

type list []object

const (
	longestRun = 24 * time.Hour   // of a command with no time limit
	spareTime  = 30 * time.Minute // for pulling, copying and pushing
	keptFor    = 24 * time.Hour   // after it has ended
)

func seconds(d time.Duration) int64 { return int64(d / time.Second) }

// Manifests returns the NetworkPolicy, and then the Job.
func (j Job) Manifests() [][]byte {
	var all [][]byte
	for _, manifest := range (list{j.networkPolicy(), j.job()}) {
		data, _ := json.MarshalIndent(manifest, "", "  ") // it has only plain values
		all = append(all, append(data, '\n'))
	}
	return all
}

func (j Job) metadata() object {
	metadata := object{
		"name":        j.Name,
		"labels":      object{jobLabel: j.Name, "app.kubernetes.io/managed-by": "ws"},
		"annotations": object{"ws.dev/command": j.Command},
	}
	if j.Namespace != "" {
		metadata["namespace"] = j.Namespace
	}
	return metadata
}

// networkPolicy lets nothing in. For going out, it has no rule unless there is to be one.
func (j Job) networkPolicy() object {
	spec := object{"podSelector": object{"matchLabels": object{jobLabel: j.Name}}, "policyTypes": []string{"Ingress"}}
	if j.Egress != nil {
		var rules list
		for _, to := range j.Egress {
			rule := object{"to": list{{"ipBlock": object{"cidr": to.CIDR}}}}
			if to.Port != 0 {
				rule["ports"] = list{{"protocol": "TCP", "port": to.Port}}
			}
			rules = append(rules, rule)
		}
		spec["policyTypes"] = []string{"Ingress", "Egress"}
		spec["egress"] = rules
	}
	return object{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": j.metadata(), "spec": spec}
}

func (j Job) podDeadline() time.Duration {
	if j.Timeout == 0 {
		return longestRun
	}
	return j.Timeout + spareTime
}

func (j Job) job() object {
	waves := (j.Attempts + j.Jobs - 1) / j.Jobs
	return object{"apiVersion": "batch/v1", "kind": "Job", "metadata": j.metadata(), "spec": object{
		"completionMode":          "Indexed",
		"completions":             j.Attempts,
		"parallelism":             j.Jobs,
		"backoffLimitPerIndex":    0, // no attempt is made twice, and one that fails stops no other
		"activeDeadlineSeconds":   int64(waves) * seconds(j.podDeadline()+max(j.Patience, 0)),
		"ttlSecondsAfterFinished": seconds(keptFor),
		"template":                object{"metadata": object{"labels": object{jobLabel: j.Name}}, "spec": j.pod()},
	}}
}

func (j Job) pod() object {
	nodes := object{"kubernetes.io/os": "linux", "kubernetes.io/arch": runtime.GOARCH}
	for _, pair := range j.NodeSelector {
		label, value, _ := strings.Cut(pair, "=")
		nodes[label] = value
	}
	volumes := list{{"name": "out", "emptyDir": object{}}}
	pod := object{
		"restartPolicy":                 "Never",
		"automountServiceAccountToken":  false,
		"enableServiceLinks":            false,
		"activeDeadlineSeconds":         seconds(j.podDeadline()),
		"terminationGracePeriodSeconds": 5,
		"nodeSelector":                  nodes,
		"securityContext": object{
			"runAsNonRoot":   true,
			"runAsUser":      User,
			"runAsGroup":     User,
			"seccompProfile": object{"type": "RuntimeDefault"},
		},
		"initContainers": list{j.task()},
		"containers":     list{j.push()},
	}
	if j.Login != "" {
		items := list{{"key": ".dockerconfigjson", "path": "config.json"}}
		volumes = append(volumes, object{"name": "login", "secret": object{"secretName": j.Login, "items": items}})
		pod["imagePullSecrets"] = list{{"name": j.Login}}
	}
	pod["volumes"] = volumes
	if j.RuntimeClass != "" {
		pod["runtimeClassName"] = j.RuntimeClass
	}
	if len(j.Aliases) > 0 {
		pod["hostAliases"] = j.Aliases
	}
	return pod
}

func (j Job) container(name string, args ...string) object {
	return object{
		"name":                     name,
		"image":                    j.Image,
		"command":                  append([]string{Program, name}, args...),
		"terminationMessagePolicy": "FallbackToLogsOnError",
		"securityContext": object{
			"allowPrivilegeEscalation": false,
			"capabilities":             object{"drop": []string{"ALL"}},
		},
	}
}

// ownMemory is allowed on top of a limit, for ws itself.
const ownMemory = 128 << 20

func (j Job) task() object {
	limits := object{}
	if j.Memory > 0 {
		limits["memory"] = strconv.FormatInt(j.Memory+ownMemory, 10)
	}
	if j.CPUs > 0 {
		limits["cpu"] = strconv.Itoa(max(int(j.CPUs*1000), 1)) + "m"
	}
	if j.Disk > 0 {
		limits["ephemeral-storage"] = strconv.FormatInt(j.Disk, 10)
	}
	env := list{}
	for _, secret := range j.Secrets {
		variable, source, _ := strings.Cut(secret, "=")
		name, key, _ := strings.Cut(source, "/")
		env = append(env, object{
			"name":      variable,
			"valueFrom": object{"secretKeyRef": object{"name": name, "key": key}},
		})
	}
	c := j.container(TaskContainer)
	c["env"] = env
	c["resources"] = object{"limits": limits}
	c["volumeMounts"] = list{{"name": "out", "mountPath": OutDir}}
	return c
}

// push is the only container that has the registry's login.
func (j Job) push() object {
	mounts := list{{"name": "out", "mountPath": OutDir, "readOnly": true}}
	if j.Login != "" {
		mounts = append(mounts, object{"name": "login", "mountPath": LoginDir, "readOnly": true})
	}
	c := j.container(PushContainer, j.Results+":"+j.Name)
	c["env"] = list{{"name": "DOCKER_CONFIG", "value": LoginDir}, {"name": "SSL_CERT_FILE", "value": Authority}}
	c["resources"] = object{"limits": object{"memory": strconv.Itoa(2 * ownMemory)}}
	c["volumeMounts"] = mounts
	return c
}
