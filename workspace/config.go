//go:build linux

package workspace

import (
	"context"
	"path/filepath"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
)

// config reads the user's file and the real project's. A workspace's is never read.
func (p *Project) config() (c policy.Config, err error) {
	c = policy.Config{Home: p.home, Root: p.root}
	dir := p.getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(dir) {
		dir = p.home + "/.config"
	}
	if c.User, err = policy.Load(dir + "/ws/config.toml"); err != nil {
		return c, err
	}
	if c.Project, err = policy.Load(p.root + "/.ws.toml"); c.Project.Hash != "" {
		trusted, _ := fsx.ReadFile(fsx.Disk, p.store.Dir+"/trusted")
		c.Trusted = string(trusted) == c.Project.Hash
	}
	return c, err
}

// Trust accepts the project's .ws.toml as it is now, so that it may loosen the
// sandbox and its checks may use the network; or takes that back. It returns the file's path.
func (p *Project) Trust(ctx context.Context, trusted bool) (string, error) {
	c, err := p.config()
	if err != nil {
		return "", err
	} else if c.Project.Hash == "" && trusted {
		return "", fault.New(fault.Usage, "%s has no .ws.toml to trust", p.root).Next("write one first; docs/configuration.md lists the keys")
	} else if !trusted {
		c.Project.Hash = ""
	}
	return p.root + "/.ws.toml", p.update(ctx, func(l *ledger) error {
		if err := l.record(typeTrust, event{Hash: c.Project.Hash}); err != nil {
			return err
		}
		return fsx.WriteFile(fsx.Disk, p.store.Dir+"/trusted", []byte(c.Project.Hash), false)
	})
}
