package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

const placeDetails = "It is a reference in a registry, or a file if it starts with ./, ../ or /."

func pushCommand() command {
	return command{
		name:    "push",
		args:    "DEST",
		summary: "write the workspace to a registry or a file, for another checkout to pull",
		details: "DEST gets the steps, commits and merge bases, and nothing of home, " +
			"caches or hidden files.\n" + placeDetails,
		maxArgs: 1,
		changes: true,
		flags: []cli.Flag{
			switchFlag("ignored", "carry the files that git ignores too"),
			listFlag("allow", "don't stop for findings of `RULE`: secret, uncommitted, damaged, dropped or submodule"),
			liveFlag(),
		},
		action: inKnownWorkspace(pushAction),
	}
}

func pushAction(c *call, w *workspace.Workspace) error {
	if len(c.args) == 0 {
		return c.usage("name a registry reference, or a file such as ./work.ws")
	}
	o := workspace.PushOptions{Ignored: c.flags.Bool("ignored")}
	err := c.allow(map[string]*bool{
		"secret": &o.AllowSecrets, "uncommitted": &o.AllowUncommitted,
		"damaged": &o.AllowDamaged, "dropped": &o.AllowDropped, "submodule": &o.AllowSubmodule,
	})
	if err != nil {
		return err
	}
	done, err := w.Push(interruptible(), c.args[0], o)
	return c.reportEvenIfFailed(err, func() {
		if err == nil {
			c.say("pushed %s of workspace %q (%s sent), signed with key %s",
				text.Count(done.Steps, "step"), w.Name(), text.Size(done.Sent), done.Key)
			c.say("next, in another checkout: ws pull %s", text.Command(c.args[0]))
		}
	}, done)
}

// allow sets the option of each rule that --allow names, and refuses a rule that has no option.
func (c *call) allow(options map[string]*bool) error {
	for _, rule := range c.flags.StringSlice("allow") {
		if options[rule] == nil {
			return c.usage("--allow: no finding of %q stops this", rule)
		}
		*options[rule] = true
	}
	return nil
}

func pullCommand() command {
	return command{
		name:    "pull",
		args:    "SOURCE",
		summary: "make a new workspace of one that was pushed; nothing real changes",
		details: "The workspace has the name that SOURCE gives it, unless -w gives another.\n" + placeDetails,
		maxArgs: 1,
		changes: true,
		flags: []cli.Flag{
			switchFlag("kube", "instead, wait for the project's Jobs on Kubernetes, and collect their attempts"),
			valueFlag("image", "instead, fetch the OCI image `REF` anew, even if its tag is cached"),
		},
		action: inProject(pullAction),
	}
}

func (c *call) pullImage(p *workspace.Project) error {
	if c.flags.Bool("kube") || len(c.args) > 0 {
		return c.usage("--image goes with neither a SOURCE nor --kube")
	}
	image, err := p.PullImage(interruptible(), c.flags.String("image"))
	return c.reportUnless(err, func() {
		c.say("%s is %.19s; a workspace that has run on an earlier one keeps that until it is applied or discarded",
			text.Path(image.Reference), image.Digest)
	}, object{"image": image})
}

func pullAction(c *call, p *workspace.Project) error {
	if c.flags.IsSet("image") {
		return c.pullImage(p)
	}
	if c.flags.Bool("kube") == (len(c.args) > 0) {
		return c.usage("name a registry reference or a file such as ./work.ws, or else use --kube")
	}
	if c.flags.Bool("kube") {
		return c.collectJobs(p)
	}
	w, origin, err := p.Pull(interruptible(), c.args[0], c.flags.String("workspace"))
	if err != nil {
		return err
	}
	steps, err := w.Log(context.Background())
	return c.reportUnless(err, func() {
		c.say("pulled %s as workspace %q", text.Count(len(steps), "step"), w.Name())
		c.say("%s", describeOrigin(*origin))
		c.say("next: ws review%[1]s | ws apply%[1]s | ws discard%[1]s", nameFlag(w.Name()))
	}, object{"workspace": w.Name(), "steps": len(steps), "origin": origin})
}

func describeOrigin(o workspace.Origin) string {
	signature := "it is NOT SIGNED"
	if o.Signed {
		signature = "the signature of key " + o.Key + " holds"
	} else if o.Key != "" {
		signature = "the signature of key " + o.Key + " DOES NOT HOLD"
	}
	return fmt.Sprintf("pushed, it says, by %s; %s", cmp.Or(strings.TrimSpace(o.By), "nobody"), signature)
}
