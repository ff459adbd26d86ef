//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func auditCommand() command {
	return command{
		name: "audit", args: "log|verify|head|repair", summary: "read or check the project's tamper-evident trail", most: 1,
		details: "log prints it, verify checks it, and head prints a mark to keep elsewhere.\nrepair cuts a damaged journal at the damage, and saves a copy.",
		flags:   []cli.Flag{valueFlag("head", "with verify, also require this `HEAD` from ws audit head")},
		action: inProject(func(c *call, p *workspace.Project) error {
			ctx := context.Background()
			switch verb := strings.Join(c.args, ""); {
			case c.flags.IsSet("head") && (verb != "verify" || c.flags.String("head") == ""):
				return c.usage("--head takes a head, and goes with verify")
			case verb == "log":
				return c.auditLog(p)
			case verb == "verify":
				found, err := p.AuditVerify(ctx, c.flags.String("head"))
				return c.conclude(err, func() {
					if err == nil {
						fmt.Printf("intact: %s, %s\n", text.Count(found.Records, "record"), text.Count(found.Signatures, "signature"))
					}
				}, object{"ok": err == nil, "files": append([]string{}, found.Files...), "records": found.Records, "signatures": found.Signatures})
			case verb == "head":
				head, err := p.AuditHead(ctx)
				return c.unless(err, func() { fmt.Println(head) }, object{"head": head})
			case verb == "repair":
				saved, err := p.AuditRepair(ctx)
				return c.unless(err, func() {
					c.say("%s", map[bool]string{true: "the open segment of the journal is sound", false: "the journal was cut at the damage; a copy is " + saved}[saved == ""])
				}, object{"saved": saved})
			}
			return c.usage("say log, verify, head or repair")
		}),
	}
}

func (c *call) auditLog(p *workspace.Project) error {
	entries, err := p.AuditLog(context.Background())
	if name := c.flags.String("workspace"); name != "" {
		entries = slices.DeleteFunc(entries, func(e workspace.AuditEntry) bool { return e.Workspace != name })
	}
	return c.unless(err, func() {
		out := bufio.NewWriter(os.Stdout)
		defer out.Flush()
		for _, e := range entries {
			fmt.Fprintf(out, "%5d  %s  %-7s  %s  %s\n", e.Seq, e.Time.Local().Format(time.DateTime), e.Type, cmp.Or(e.Workspace, "-"), e.Summary)
		}
	}, object{"records": entries})
}
