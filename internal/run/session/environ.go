package session

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// sandboxCommand returns the command as its sandbox is to run it.
func (t *task) sandboxCommand(active *backend.Active) sandbox.Command {
	command := sandbox.Command{
		Argv:       t.inImage(t.conceal(t.command.Argv)),
		Dir:        t.asSeen(active, t.command.Dir),
		Timeout:    t.policy.Timeout,
		Foreground: t.command.Foreground,
		Terminal:   t.command.Terminal != nil,
	}
	for _, port := range t.relayed {
		command.Published = append(command.Published, sandbox.Port(port))
	}
	command.Env = t.environ(active, command.Dir)
	command.Socket = t.socketPath()
	command.Env = policy.Set(command.Env, socketVariable+"="+command.Socket)
	most := t.command.MaxTime
	if most > 0 && (command.Timeout == 0 || most < command.Timeout) {
		command.Timeout = most
	}
	if t.usesProxy() {
		command.Proxy = proxyVariables
	}
	return command
}

// asSeen returns the path at which the command finds a real path. The two differ only in a sandbox without mounts, and
// where an image has the project. An agent keeps to the real path, since it files its conversations by its directory.
func (t *task) asSeen(active *backend.Active, path string) string {
	if at := string(t.head.Run.At); at != "" && t.policy.Agent == "" {
		return fsx.Moved(path, t.project.Root, at)
	}
	if control.IsolationOf(t.head.Run).Runtime.Mounts() {
		return path
	}
	return active.Unmounted(path)
}

var proxyVariables = []string{
	"http_proxy=http://" + sandbox.ProxyAddress, "HTTP_PROXY=http://" + sandbox.ProxyAddress,
	"https_proxy=http://" + sandbox.ProxyAddress, "HTTPS_PROXY=http://" + sandbox.ProxyAddress,
	// The proxy speaks SOCKS too, but httpx refuses to start if a variable says so.
	"all_proxy=http://" + sandbox.ProxyAddress, "ALL_PROXY=http://" + sandbox.ProxyAddress,
	"YARN_HTTP_PROXY=http://" + sandbox.ProxyAddress, "YARN_HTTPS_PROXY=http://" + sandbox.ProxyAddress,
}

// environ returns the environment of a command that starts in dir.
func (t *task) environ(active *backend.Active, dir string) []string {
	env := t.policy.Environ(t.project.Env)
	if t.head.Run.Proxied {
		env = slices.DeleteFunc(env, policy.IsProxySetting) // the proxy in ws goes through the user's own
	}
	if t.image != nil {
		env = t.withIgnoreList(t.policy.InImage(env, t.image.Env, t.project.Root))
		env = t.withImagesToolchains(env)
	}
	if t.imageHome != "" {
		env = policy.Set(env, "HOME="+t.imageHome)
	}
	if t.command.Terminal != nil && policy.Get(env, "TERM") == "" {
		env = policy.Set(env, "TERM=xterm-256color")
	}
	env = t.withoutSecrets(t.withPlaceholders(env))
	env = policy.Set(env, "WS_SANDBOX="+t.workspace.Name)
	if store.IsCheck(t.workspace.Name) {
		env = gitcmd.CleanEnv(env)
	}
	// The user's own spelling of the directory stays, links and all.
	pwd := t.project.Getenv("PWD")
	if t.image != nil || !filepath.IsAbs(pwd) || project.Resolve(pwd) != dir {
		env = policy.Set(env, "PWD="+dir)
	}
	tmp := policy.Get(env, "TMPDIR")
	if filepath.IsAbs(tmp) && !active.Writable(project.Resolve(tmp)) {
		env = policy.Set(env, "TMPDIR=/tmp")
	}
	isolation := control.IsolationOf(t.head.Run)
	if !isolation.Snapshotter.WritableHome() {
		tmp, cache := backend.PlainDirs(t.workspace.Folder(), isolation.Runtime.Mounts())
		env = policy.Set(env, "TMPDIR="+tmp, "XDG_CACHE_HOME="+cache, "npm_config_cache="+cache+"/npm",
			"GOCACHE="+cache+"/go-build", "GOMODCACHE="+cache+"/go-mod")
	}
	if t.usesProxy() {
		const local = "localhost,127.0.0.1,::1"
		nodeOptions := strings.TrimSpace(policy.Get(env, "NODE_OPTIONS") + " --require " + sandbox.NodeProxyScript)
		env = policy.Set(env, "no_proxy="+local, "NO_PROXY="+local, "NODE_USE_ENV_PROXY=1", "NODE_OPTIONS="+nodeOptions)
	}
	return env
}
