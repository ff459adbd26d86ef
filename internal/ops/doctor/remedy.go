package doctor

import (
	"os"
	"strings"
)

// allowNamespaces returns advice on how to enable user namespaces on this machine. It reads the machine's settings
// beneath root, which is "" except in tests.
func allowNamespaces(root string) string {
	has := func(path string) bool {
		_, err := os.Stat(root + path)
		return err == nil
	}
	read := func(path string) string {
		data, _ := os.ReadFile(root + path) // what is missing restricts nothing
		return strings.TrimSpace(string(data))
	}
	// Containers come first. A container shows its host's settings, which are not the cause there and can't be changed
	// from inside.
	switch {
	case has("/var/run/secrets/kubernetes.io") ||
		strings.Contains(read("/proc/self/environ"), "KUBERNETES_SERVICE_HOST="):
		return "this is a Kubernetes pod, and those get no user namespaces by default; " +
			"the copy backend works as it is. " +
			"For overlays the pod needs hostUsers: false, procMount: Unmasked, " +
			"unconfined seccomp and AppArmor, and a volume for WS_HOME"
	case has("/.dockerenv") || has("/run/.containerenv"):
		return "this is a container; the copy backend works as it is, " +
			"and docs/troubleshooting.md has the options that allow overlays"
	case read("/proc/sys/user/max_user_namespaces") == "0":
		return "as root: sysctl user.max_user_namespaces=10000"
	case read("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return "as root: sysctl kernel.unprivileged_userns_clone=1"
	case read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "install the AppArmor profile that comes with ws (docs/troubleshooting.md)"
	case strings.Contains(read("/proc/self/status"), "Seccomp:\t2"):
		return "a seccomp filter of whatever started ws may refuse user namespaces, " +
			"as systemd's RestrictNamespaces does; loosen that"
	}
	return "run ws outside any chroot, on a kernel that allows unprivileged user namespaces"
}
