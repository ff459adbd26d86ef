package kube

import (
	"encoding/json"
	"runtime"
	"strings"
	"time"
)

// The files in a pod's image, the mount points of its volumes, and the user that it runs as.
const (
	Program   = "/.ws/ws"              // ws itself
	OutDir    = "/.ws/out"             // where the task container leaves its result
	LoginDir  = "/.ws/login"           // the registry's login, except in the task container
	Authority = "/.ws/authorities.pem" // the CA certificates for pushing
	User      = 65532
)

// The names of a pod's containers. Each container passes its name to Program as the first argument. Each has ended
// before the next starts.
const (
	CheckContainer = "check"
	TaskContainer  = "task"
	PushContainer  = "push"
)

const (
	jobLabel = "ws.dev/job"
	indexKey = "batch.kubernetes.io/job-completion-index" // of the label and the annotation that number a pod
)

// Job describes a Kubernetes Job that makes several attempts at one command.
type Job struct {
	Name, Image    string
	Namespace      string // "" leaves it to kubectl
	Command        string // shown in an annotation; the image says what to run
	Results        string // the repository that pods push to
	Attempts, Jobs int    // the number of pods in all, and at a time

	Timeout      time.Duration // of the command; 0 for none
	Patience     time.Duration // for a pod to start
	Memory, Disk int64         // limits in bytes; 0 for none
	CPUs         float64
	Defaulted    map[string]bool // as Cluster.DefaultedRequests returns it

	// Egress lists everything that a pod may connect to; nil allows everything. A pod with such a list can't reach DNS,
	// so Aliases gives it the addresses that it needs.
	Egress  []Destination
	Aliases []HostAlias

	RuntimeClass string
	NodeSelector []string // each LABEL=VALUE
	Login        string   // the name of the Secret with the registry's login
	Secrets      []string // each VARIABLE=SECRET/KEY
}

// Destination is a network that pods may connect to. A Port of 0 allows any port.
type Destination struct {
	CIDR string
	Port int
}

// HostAlias is a line of a pod's /etc/hosts.
type HostAlias struct {
	IP        string   `json:"ip"`
	Hostnames []string `json:"hostnames"`
}

// object is a JSON object in a manifest. Manifests are only ever written, and a map reads most like the Kubernetes
// documentation.
type object map[string]any

type list []object

const (
	longestRun = 24 * time.Hour   // of a command with no time limit
	spareTime  = 30 * time.Minute // for pulling, copying and pushing
	keptFor    = 24 * time.Hour   // how long the cluster keeps a Job that has ended
)

func seconds(d time.Duration) int64 { return int64(d / time.Second) }

// Manifests returns the JSON of two objects: the NetworkPolicy, and then the Job.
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

// networkPolicy refuses all incoming connections. It restricts outgoing connections only if j.Egress is set.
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
	// A quota or a full cluster may let only one pod run at a time, and the deadline would kill a pod at its work.
	deadline := int64(j.Attempts) * seconds(j.podDeadline()+max(j.Patience, 0))
	return object{"apiVersion": "batch/v1", "kind": "Job", "metadata": j.metadata(), "spec": object{
		"completionMode":          "Indexed",
		"completions":             j.Attempts,
		"parallelism":             j.Jobs,
		"backoffLimitPerIndex":    0, // no attempt is made twice, and one that fails stops no other
		"activeDeadlineSeconds":   deadline,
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
		"initContainers": list{j.check(), j.task()},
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

func (j Job) task() object {
	env := list{}
	for _, secret := range j.Secrets {
		variable, source, _ := strings.Cut(secret, "=")
		name, key, _ := strings.Cut(source, "/")
		env = append(env, object{
			"name":      variable,
			"valueFrom": object{"secretKeyRef": object{"name": name, "key": key}},
		})
	}
	memory := j.Memory
	if memory > 0 {
		memory += ownMemory
	}
	c := j.container(TaskContainer)
	c["env"] = env
	c["resources"] = j.resources(memory, j.Disk)
	c["volumeMounts"] = list{{"name": "out", "mountPath": OutDir}}
	return c
}

func (j Job) check() object { return j.uploader(CheckContainer, j.Results) }

func (j Job) push() object { return j.uploader(PushContainer, j.Results+":"+j.Name) }

// uploader returns a container that runs only ws, and has the registry's login.
func (j Job) uploader(name, destination string) object {
	mounts := list{{"name": "out", "mountPath": OutDir, "readOnly": true}}
	if j.Login != "" {
		mounts = append(mounts, object{"name": "login", "mountPath": LoginDir, "readOnly": true})
	}
	c := j.container(name, destination)
	c["env"] = list{{"name": "DOCKER_CONFIG", "value": LoginDir}, {"name": "SSL_CERT_FILE", "value": Authority}}
	c["resources"] = j.resources(2*ownMemory, 0)
	c["volumeMounts"] = mounts
	return c
}
