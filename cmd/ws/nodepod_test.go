//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// podRun is a pod on the stand-in node.
type podRun struct {
	node    *node
	pod     pod
	deleted <-chan struct{}
	states  map[string]object // by container
}

func (r *podRun) dir() string { return r.node.dir + "/" + r.pod.Metadata.UID }

// all runs its containers in turn, and returns the pod's last phase.
func (r *podRun) all() string {
	for _, c := range slices.Concat(r.pod.Spec.InitContainers, r.pod.Spec.Containers) {
		root, err := r.pull(c.Image)
		if err != nil {
			return r.stuck(c, "ErrImagePull", err)
		}
		cmd, err := r.command(c, root)
		if err != nil {
			return r.stuck(c, "CreateContainerConfigError", err)
		}
		must(cmd.Start())
		r.states[c.Name] = object{"running": object{}}
		r.report("Pending")
		reason := r.supervise(cmd, c)
		lastWords, _ := os.ReadFile(r.dir() + "/" + c.Name + "/termination-log") // then it has none
		exitCode := cmd.ProcessState.ExitCode()
		if exitCode < 0 {
			exitCode = 128 + int(syscall.SIGKILL)
		}
		r.states[c.Name] = object{"terminated": object{
			"exitCode": exitCode,
			"reason":   reason,
			"message":  string(lastWords),
		}}
		if exitCode != 0 {
			return "Failed"
		}
	}
	return "Succeeded"
}

func (r *podRun) stuck(c podContainer, reason string, why error) string {
	r.states[c.Name] = object{"waiting": object{"reason": reason, "message": why.Error()}}
	r.report("Pending")
	<-r.deleted
	return "Failed"
}

func (r *podRun) report(phase string) {
	statuses := func(containers []podContainer) (all []object) {
		for _, c := range containers {
			all = append(all, object{"name": c.Name, "image": c.Image, "state": r.states[c.Name]})
		}
		return all
	}
	status := object{
		"phase":                 phase,
		"initContainerStatuses": statuses(r.pod.Spec.InitContainers),
		"containerStatuses":     statuses(r.pod.Spec.Containers),
	}
	if _, err := r.node.call("PATCH", r.pod.path()+"/status", object{"status": status}); err != nil {
		log.Print(err)
	}
}

// pull returns where an image is unpacked. It has no login but the pod's.
func (r *podRun) pull(image string) (string, error) {
	reference, err := name.ParseReference(image)
	must(err)
	var login struct{ Auths map[string]authn.AuthConfig }
	for _, secret := range r.pod.Spec.ImagePullSecrets {
		if data, err := r.node.secret(r.pod.Metadata.Namespace, secret.Name, ".dockerconfigjson"); err == nil {
			must(json.Unmarshal(data, &login))
		}
	}
	auth := authn.FromConfig(login.Auths[reference.Context().RegistryStr()])
	found, err := remote.Image(reference, remote.WithAuth(auth))
	if err != nil {
		return "", err
	}
	r.node.unpacking.Lock()
	defer r.node.unpacking.Unlock()
	if r.node.roots[image] == "" {
		root := fmt.Sprint(r.node.dir, "/image-", len(r.node.roots))
		must(os.MkdirAll(root, 0o755))
		unpack := exec.Command("tar", "-xp", "--numeric-owner", "-C", root)
		unpack.Stdin = mutate.Extract(found)
		unpack.Stderr = os.Stderr
		must(unpack.Run())
		r.node.roots[image] = root
	}
	return r.node.roots[image], nil
}

// enterContainer is the first process of new namespaces. It starts in the container's directory.
const enterContainer = `
	mkdir up work root; : > termination-log; chmod 666 termination-log
	mount -t overlay -o "lowerdir=$1,upperdir=up,workdir=work,volatile" root root
	mkdir -p root/proc root/dev root/etc; mount -t proc proc root/proc
	cp ../hosts root/etc; chmod a+rX root/etc root/etc/hosts
	attach() { mount --bind -o "$3" "$1" "root$2"; }
	for device in null zero urandom; do : > root/dev/$device; attach /dev/$device /dev/$device rw; done
	: > root/dev/termination-log; attach termination-log /dev/termination-log rw
	user=$2; shift 2
	while [ "$1" != -- ]; do mkdir -p "root$2"; attach "$1" "$2" "$3"; shift 3; done
	shift; exec chroot --userspec "$user" root "$@"`

func (r *podRun) command(c podContainer, image string) (*exec.Cmd, error) {
	as := r.pod.Spec.SecurityContext
	cmd := exec.Command("sh", "-ec", enterContainer, "sh", image, fmt.Sprint(as.RunAsUser, ":", as.RunAsGroup))
	for _, mount := range c.VolumeMounts {
		mode := "rw"
		if mount.ReadOnly {
			mode = "ro"
		}
		cmd.Args = append(cmd.Args, r.dir()+"/volumes/"+mount.Name, mount.MountPath, mode)
	}
	cmd.Args = slices.Concat(cmd.Args, []string{"--"}, c.Command)
	cmd.Dir = r.dir() + "/" + c.Name
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	var err error
	cmd.Env, err = r.environment(c)
	return cmd, errors.Join(err, os.MkdirAll(cmd.Dir, 0o755), r.makeVolumes(), r.writeHosts())
}

// writeHosts writes the pod's /etc/hosts. The pod has no other way to look a name up.
func (r *podRun) writeHosts() error {
	var lines []byte
	for _, alias := range r.pod.Spec.HostAliases {
		lines = fmt.Appendln(lines, alias.IP, strings.Join(alias.Hostnames, " "))
	}
	return os.WriteFile(r.dir()+"/hosts", lines, 0o644)
}

func (r *podRun) environment(c podContainer) ([]string, error) {
	env := []string{"PATH=/usr/sbin:/usr/bin:/bin"}
	for _, variable := range c.Env {
		value := variable.Value
		if variable.ValueFrom.FieldRef != nil { // only the Job controller adds one
			value = r.pod.Metadata.Annotations["batch.kubernetes.io/job-completion-index"]
		}
		if from := variable.ValueFrom.SecretKeyRef; from != nil {
			data, err := r.node.secret(r.pod.Metadata.Namespace, from.Name, from.Key)
			if err != nil {
				return nil, err
			}
			value = string(data)
		}
		env = append(env, variable.Name+"="+value)
	}
	return env, nil
}

func (r *podRun) makeVolumes() error {
	for _, volume := range r.pod.Spec.Volumes {
		dir := r.dir() + "/volumes/" + volume.Name
		must(errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o777)))
		if volume.Secret == nil {
			continue
		}
		for _, item := range volume.Secret.Items {
			data, err := r.node.secret(r.pod.Metadata.Namespace, volume.Secret.SecretName, item.Key)
			if err != nil {
				return err
			}
			must(os.WriteFile(dir+"/"+item.Path, data, 0o644))
		}
	}
	return nil
}

// supervise waits for a container, and returns why it ended. In place of a cgroup, it looks at its memory.
func (r *podRun) supervise(cmd *exec.Cmd, c podContainer) (reason string) {
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	limit, _ := strconv.Atoi(c.Resources.Limits.Memory) // then it has none
	reason = "Completed"
	for {
		select {
		case <-ended:
			return reason
		case <-time.After(50 * time.Millisecond):
		}
		select {
		case <-r.deleted:
			reason = "Error"
		default:
			if limit == 0 || memoryOf(cmd.Process.Pid) <= limit {
				continue
			}
			reason = "OOMKilled"
		}
		_ = cmd.Process.Kill() // it may have ended just now
	}
}

// memoryOf adds up what the processes of a container have resident.
func memoryOf(first int) (total int) {
	root := fmt.Sprintf("/proc/%d/root", first)
	if _, err := os.Stat(root + "/dev/termination-log"); err != nil {
		return 0 // it is not inside yet
	}
	files, _ := filepath.Glob(root + "/proc/[0-9]*/statm")
	for _, file := range files {
		data, _ := os.ReadFile(file) // then it has ended
		if fields := strings.Fields(string(data)); len(fields) > 1 {
			pages, _ := strconv.Atoi(fields[1])
			total += pages * os.Getpagesize()
		}
	}
	return total
}

type object = map[string]any
