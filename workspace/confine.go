//go:build linux

package workspace

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/text"
	"golang.org/x/sys/unix"
)

// shares returns the real paths that are passed through.
func (t *task) shares() (paths []string, _ error) {
	p := t.project
	for _, path := range t.policy.Share {
		resolved, err := filepath.EvalSymlinks(path)
		if err != nil {
			return nil, fault.New(fault.Usage, "--share: %w", err).Next("create it first, or leave it out")
		}
		if resolved == "/" || resolved == p.root || fsx.WithinAny(resolved, []string{p.state, "/proc"}) {
			return nil, fault.New(fault.Usage, "%s can't be shared: that would be no sandbox at all", text.Path(path)).Next("share only what the task needs")
		}
		paths = append(paths, resolved)
	}
	if t.policy.Profile == policy.Trusted {
		runtime := "/run/user/" + strconv.Itoa(t.record.UID)
		for _, path := range []string{p.getenv("SSH_AUTH_SOCK"), runtime + "/gnupg/S.gpg-agent", p.home + "/.gnupg/S.gpg-agent"} {
			if filepath.IsAbs(path) && fsx.Probe(resolve(path)).Type() == unix.S_IFSOCK {
				paths = append(paths, resolve(path))
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// hiddenBy returns what a policy hides in home, and elsewhere.
func (p *Project) hiddenBy(pol policy.Policy) (stores, others []string) {
	repo := p.repo()
	index := sync.OnceValue(func() gitstate.Index {
		index, _ := repo.Index() // if it can't be read, nothing counts as tracked
		return index
	})
	return pol.Stores(p.home), pol.Hidden(p.root, func(path string) bool {
		return repo.Top != "" && len(index().Lookup(path[len(repo.Top)+1:])) > 0
	})
}

// hiddenPaths returns what to hide, and notes it as hints.
func (t *task) hiddenPaths() []string {
	stores, others := t.project.hiddenBy(t.policy)
	hidden := slices.Concat(stores, others)
	var names []string
	for _, path := range hidden {
		if !slices.Contains(t.policy.Show, path) {
			names = append(names, text.Path(t.project.abbreviate(path)))
		}
	}
	t.hints = nil
	if t.policy.Profile == policy.Untrusted {
		t.hints = append(t.hints, "home and /tmp were empty; --show PATH brings in part of them")
	} else if len(names) > 0 {
		t.hints = append(t.hints, "hidden from the task: "+text.Some(names, 4)+"; --show PATH reveals one")
	}
	if t.policy.Net == policy.NetNone {
		t.hints = append(t.hints, "it had no network; --allow-host HOST or --net host gives it one")
	}
	return hidden
}

func (p *Project) abbreviate(path string) string {
	if fsx.Beneath(path, p.root) {
		return path[len(p.root)+1:]
	} else if p.home != "" && fsx.Beneath(path, p.home) {
		return "~" + path[len(p.home):]
	}
	return path
}

// inside returns where the task finds a real path.
func (t *task) inside(path string) string {
	if r := t.head.Run; r.Mode == noNamespaces {
		for _, root := range r.Roots {
			if fsx.Within(path, string(root.Path)) {
				return t.live() + "/" + string(root.Upper) + path[len(root.Path):]
			}
		}
	}
	return path
}

var proxyVariables = []string{
	"http_proxy=http://" + sandbox.ProxyAddress, "HTTP_PROXY=http://" + sandbox.ProxyAddress,
	"https_proxy=http://" + sandbox.ProxyAddress, "HTTPS_PROXY=http://" + sandbox.ProxyAddress,
	"all_proxy=socks5h://" + sandbox.ProxyAddress, "ALL_PROXY=socks5h://" + sandbox.ProxyAddress,
}

func (t *task) environ() []string {
	p, r := t.project, t.head.Run
	env := policy.Set(t.policy.Environ(p.options.Env), "WS_SANDBOX="+t.name)
	if isInternal(t.name) {
		env = gitstate.CleanEnv(env)
	}
	if dir, old := t.inside(t.cmd.Dir), p.getenv("PWD"); !filepath.IsAbs(old) || resolve(old) != dir {
		env = policy.Set(env, "PWD="+dir)
	}
	writable := func(path string) bool {
		return slices.ContainsFunc(r.Roots, func(r root) bool { return fsx.Within(path, string(r.Path)) && !r.Empty })
	}
	if tmp := policy.Get(env, "TMPDIR"); filepath.IsAbs(tmp) && !writable(resolve(tmp)) {
		env = policy.Set(env, "TMPDIR=/tmp")
	}
	if r.Mode >= noOverlays {
		tmp, cache := plainTmp, plainCache
		if r.Mode == noNamespaces {
			tmp, cache = t.live()+"/tmp/plain", t.live()+"/keep/plain"
		}
		env = policy.Set(env, "TMPDIR="+tmp, "XDG_CACHE_HOME="+cache, "npm_config_cache="+cache+"/npm", "GOCACHE="+cache+"/go-build", "GOMODCACHE="+cache+"/go-mod")
	}
	if t.policy.Net == policy.NetAllowlist {
		const local = "localhost,127.0.0.1,::1"
		env = policy.Set(env, "no_proxy="+local, "NO_PROXY="+local, "NODE_USE_ENV_PROXY=1",
			"NODE_OPTIONS="+strings.TrimSpace(policy.Get(env, "NODE_OPTIONS")+" --require "+sandbox.NodeProxyScript))
	}
	return env
}
