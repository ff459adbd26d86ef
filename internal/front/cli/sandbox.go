package cli

import (
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func sandboxFlags() []cli.Flag {
	return []cli.Flag{
		valueFlag("profile", "the sandbox `PROFILE`: trusted, standard, agent, untrusted, or auto to go by ws assess"),
		valueFlag("net", "the network `MODE`: host, private (with a loopback of its own), allowlist or none"),
		listFlag("allow-host", "allow `HOST`, HOST:PORT, *.DOMAIN or @PRESET; implies --net allowlist"),
		listFlag("hide", "hide the paths that match `GLOB`"),
		listFlag("show", "reveal `PATH` although the profile hides it"),
		listFlag("share", "pass the real `PATH` through: writes to it are not sandboxed"),
		listFlag("cow", "make the directory `PATH` writable too, copy-on-write; / for the whole system"),
		listFlag("env", "pass the variable `NAME` through, or set NAME=VALUE"),
		listFlag("secret", "given `NAME@HOST`, the task gets a placeholder in $NAME, and only HOST the real value"),
		valueFlag("timeout", "stop after `TIME`, such as 90s or 10m; none for no limit"),
		valueFlag("memory", "stop past `SIZE` of memory, such as 512M"),
		valueFlag("pids", "stop past `N` processes and threads"),
		valueFlag("cpus", "use at most `N` CPUs"),
		valueFlag("disk", "stop past `SIZE` written"),
		listFlag("kill-on", "stop at once on `EVENT`: blocked-host or protected-path"),
		valueFlag("backend", "use `BACKEND`: auto, overlay, snapshot or copy"),
		valueFlag("runtime", "use `RUNTIME`: native, or gvisor to keep the task from your kernel"),
		valueFlag("image", "make the OCI image `REF` the task's root: a registry reference, oci:DIR, or none"),
		valueFlag("at", "with --image, put the project at `PATH` there, or none (default: the image's WORKDIR)"),
	}
}

func (c *call) sandbox() (workspace.Sandbox, error) {
	f := c.flags
	box := workspace.Sandbox{
		Profile:   f.String("profile"),
		Net:       f.String("net"),
		Backend:   f.String("backend"),
		Runtime:   f.String("runtime"),
		Image:     f.String("image"),
		At:        f.String("at"),
		AllowHost: f.StringSlice("allow-host"),
		Hide:      f.StringSlice("hide"),
		Show:      f.StringSlice("show"),
		Share:     f.StringSlice("share"),
		Cow:       f.StringSlice("cow"),
		Env:       f.StringSlice("env"),
		Secret:    f.StringSlice("secret"),
		KillOn:    f.StringSlice("kill-on"),
	}
	for _, limit := range workspace.Limits() {
		if !f.IsSet(limit) {
			continue
		}
		if err := box.SetLimit(limit, f.String(limit)); err != nil {
			return box, c.usage("--%s: %v", limit, err)
		}
	}
	return box, nil
}

// ports parses each --publish.
func (c *call) ports() (ports []workspace.Port, _ error) {
	for _, spec := range c.flags.StringSlice("publish") {
		port, err := workspace.ParsePort(spec)
		if err != nil {
			return nil, err
		}
		ports = append(ports, port)
	}
	return ports, nil
}
