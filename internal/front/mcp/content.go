package mcp

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/review"
)

// firstStructured is the version of the protocol that brought structured results. Versions sort as dates do.
const firstStructured = "2025-06-18"

// readable is a result that has a better form for a model than JSON.
type readable interface{ content() sdk.Content }

func plainText(s string) sdk.Content { return &sdk.TextContent{Text: strings.ToValidUTF8(s, "\ufffd")} }

// contentOf returns the text or image that goes beside a structured result. A client that is too old for structured
// results sees only this content, so it gets the result as JSON.
func contentOf(out any, structured json.RawMessage, notes []string, request *sdk.CallToolRequest) []sdk.Content {
	if r, ok := out.(readable); ok && request.ProtocolVersion() >= firstStructured {
		content := []sdk.Content{r.content()}
		for _, note := range notes {
			content = append(content, plainText("\n"+note))
		}
		return content
	}
	content := []sdk.Content{plainText(string(structured))}
	if read, ok := out.(readOutput); ok && read.image != nil {
		content = append(content, read.image)
	}
	return content
}

func (o readOutput) content() sdk.Content {
	if o.image != nil {
		return o.image
	}
	return plainText(o.Content)
}

func (o searchOutput) content() sdk.Content {
	if o.Matches == "" {
		return plainText("no matches")
	}
	return plainText(o.Matches)
}

func (o statusOutput) content() sdk.Content { return plainText(o.summary) }

func (o diffOutput) content() sdk.Content { return plainText(o.summary + "\n" + o.Diff) }

func (o runOutput) content() sdk.Content {
	var out strings.Builder
	out.WriteString(wholeLines(o.Stdout))
	if o.Stderr != "" {
		out.WriteString("[stderr]\n" + wholeLines(o.Stderr))
	}
	if o.Running {
		fmt.Fprintf(&out, "[still running, with id %d]\n", o.ID)
	} else {
		fmt.Fprintf(&out, "[exit code %d, step %d]\n", *o.ExitCode, o.Step)
	}
	out.WriteString(o.summary)
	for _, note := range o.Notes {
		out.WriteString(wholeLines(note))
	}
	return plainText(out.String())
}

func wholeLines(s string) string {
	if s == "" || strings.HasSuffix(s, "\n") {
		return s
	}
	return s + "\n"
}

// summarize lists changes and findings, a line each. An ignored directory is one line.
func summarize(r *review.Review) string {
	report := r.Report()
	report.Changes = slices.DeleteFunc(report.Changes, func(c review.ReportChange) bool {
		return c.Scope == review.Ignored && !c.Conflict || c.Folded
	})
	report.Findings = append([]review.Finding{}, r.BriefFindings()...)
	report, omitted := bounded(report)
	var out strings.Builder
	for _, c := range report.Changes {
		out.WriteString(changeLine(c))
	}
	groups := append(r.FoldedGroups(), r.IgnoredGroups()...)
	omitted += max(len(groups)-maxListed, 0)
	for _, group := range groups[:min(len(groups), maxListed)] {
		fmt.Fprintf(&out, "ignored: %s (%s)\n", group.Label, group.Tally())
	}
	if omitted > 0 {
		fmt.Fprintf(&out, "and %d more\n", omitted)
	}
	for _, finding := range report.Findings {
		fmt.Fprintln(&out, finding)
	}
	return secrets.Mask(out.String())
}

func changeLine(c review.ReportChange) string {
	line := fmt.Sprintf("%s %s", c.Kind, text.Path(c.Path))
	if c.From != "" {
		line += " from " + text.Path(c.From)
	}
	if c.Conflict {
		line += " (conflict: " + c.Reason + ")"
	}
	return line + "\n"
}
