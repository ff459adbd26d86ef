package kube

import (
	"encoding/json"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// The files in a pod's image, the mount points of its volumes, and the user that it runs as.
const (
	Program   = "/.ws/ws"              // ws itself
	OutDir    = "/.ws/out"             // where the task container leaves its result
	LoginDir  = "/.ws/login"           // the registry's login, in the push container
	Authority = "/.ws/authorities.pem" // the CA certificates for pushing
	User      = 65532
)

// The names of a pod's two containers. Each container passes its name to Program as the first argument. The task
// container has ended before the push container starts.
const (
	TaskContainer = "task"
	PushContainer = "push"
)

const jobLabel = "ws.dev/job"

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

// ownMemory is added to the task's memory limit, for ws itself.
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

// push returns the container that uploads the result. No other container has the registry's login.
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
