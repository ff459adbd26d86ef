package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func auditCommand() command {
	return command{
		name:    "audit",
		args:    "log|verify|head|repair",
		summary: "read or check the project's tamper-evident trail",
		maxArgs: 1,
		details: "log prints it, verify checks it, and head prints a mark to keep elsewhere.\n" +
			"repair cuts a damaged journal at the damage, and saves a copy.",
		flags:  []cli.Flag{valueFlag("head", "with verify, also require this `HEAD` from ws audit head")},
		action: inProject(auditAction),
	}
}

func auditAction(c *call, p *workspace.Project) error {
	ctx := context.Background()
	verb := strings.Join(c.args, "")
	switch {
	case c.flags.IsSet("head") && (verb != "verify" || c.flags.String("head") == ""):
		return c.usage("--head takes a head, and goes with verify")
	case verb == "log":
		return c.auditLog(p)
	case verb == "verify":
		return c.auditVerify(ctx, p)
	case verb == "head":
		head, err := p.AuditHead(ctx)
		return c.reportUnless(err, func() { fmt.Println(head) }, object{"head": head})
	case verb == "repair":
		return c.auditRepair(ctx, p)
	}
	return c.usage("say log, verify, head or repair")
}

func (c *call) auditLog(p *workspace.Project) error {
	entries, err := p.AuditLog(context.Background())
	if name := c.flags.String("workspace"); name != "" {
		entries = slices.DeleteFunc(entries, func(e workspace.AuditEntry) bool { return e.Workspace != name })
	}
	return c.reportUnless(err, func() {
		out := bufio.NewWriter(os.Stdout)
		defer out.Flush()
		for _, e := range entries {
			when := e.Time.Local().Format(time.DateTime)
			fmt.Fprintf(out, "%5d  %s  %-7s  %s  %s\n", e.Seq, when, e.Type, cmp.Or(e.Workspace, "-"), e.Summary)
		}
	}, object{"records": entries})
}

func (c *call) auditVerify(ctx context.Context, p *workspace.Project) error {
	found, err := p.AuditVerify(ctx, c.flags.String("head"))
	human := func() {
		if err == nil {
			signatures := text.Count(found.Signatures, "signature")
			fmt.Printf("intact: %s, %s\n", text.Count(found.Records, "record"), signatures)
		}
	}
	return c.reportEvenIfFailed(err, human, object{
		"ok":         err == nil,
		"files":      append([]string{}, found.Files...),
		"records":    found.Records,
		"signatures": found.Signatures,
	})
}

func (c *call) auditRepair(ctx context.Context, p *workspace.Project) error {
	saved, err := p.AuditRepair(ctx)
	return c.reportUnless(err, func() {
		if saved == "" {
			c.say("the open segment of the journal is sound")
		} else {
			c.say("the journal was cut at the damage; a copy is %s", saved)
		}
	}, object{"saved": saved})
}
