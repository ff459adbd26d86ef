package mcp

import (
	"cmp"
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

// resultOf returns a tool's result in the forms that the client can use (see audience.go). An image has no fields for
// any client, since several would show their model the fields in its place.
func (s *server) resultOf(out any, notes []string, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	fields, err := withNotes(out, notes)
	if err != nil {
		return nil, err
	}
	result := &sdk.CallToolResult{Content: []sdk.Content{plainText(string(fields))}}
	read, _ := out.(readOutput)
	hasFields := s.sendsFields(request.ClientInfo())
	if hasFields && read.image == nil {
		result.StructuredContent = fields
	}
	// A program that is too old for structured results reads the fields from the content.
	isOldProgram := hasFields && request.ProtocolVersion() < firstStructured
	r, isReadable := out.(readable)
	switch {
	case isOldProgram && read.image != nil:
		result.Content = append(result.Content, read.image)
	case isReadable && !isOldProgram:
		result.Content = []sdk.Content{r.content()}
		for _, note := range notes {
			result.Content = append(result.Content, plainText("\n"+note))
		}
	}
	return result, nil
}

func (o readOutput) content() sdk.Content {
	switch {
	case o.image != nil:
		return o.image
	case o.extent != "":
		return plainText(wholeLines(o.Content) + o.extent)
	}
	return plainText(o.Content)
}

func (o searchOutput) content() sdk.Content {
	matches := cmp.Or(o.Matches, "no matches; ignored files are searched only if you name them or their directory\n")
	return plainText(matches + strings.Join(o.Notes, "\n"))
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
