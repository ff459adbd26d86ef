package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

var update = flag.Bool("update", false, "rewrite the generated documents")

// describe gives a flag's spelling and its meaning.
func describe(f cli.Flag) (spelling, meaning string) {
	var names []string
	for _, name := range f.Names() {
		names = append(names, dashed(name))
	}
	meaning = f.(cli.DocGenerationFlag).GetUsage()
	if parts := strings.Split(meaning, "`"); len(parts) == 3 {
		separator := " "
		if names[0] == "--color" {
			separator = "="
		}
		names[len(names)-1] += separator + parts[1]
	}
	return strings.Join(names, ", "), strings.ReplaceAll(meaning, "`", "")
}

const generated = "<!-- The rest of this page is generated: go test ./internal/front/cli -run Reference -update -->\n"

func markdown() string {
	var page strings.Builder
	flags := func(list []cli.Flag) {
		if len(list) > 0 {
			page.WriteString("\n| Flag | Meaning |\n| --- | --- |\n")
		}
		for _, f := range list {
			spelling, meaning := describe(f)
			fmt.Fprintf(&page, "| `%s` | %s |\n", spelling, meaning)
		}
	}
	page.WriteString("\n## Common flags\n")
	flags(command{}.allFlags())
	page.WriteString("\n## Sandbox flags\n\nFor `try`, `shell`, `agent` and `mcp`.\n")
	flags(sandboxFlags())
	for _, c := range commands() {
		fmt.Fprintf(
			&page,
			"\n## ws %s\n\n%s\n",
			c.name,
			strings.TrimSpace(fmt.Sprintf("`%s`: %s.\n%s",
				strings.TrimSpace("ws "+c.name+" "+c.args), c.summary, c.details)),
		)
		flags(ownFlags(c))
	}
	return page.String()
}

func ownFlags(c command) []cli.Flag {
	sandboxed, _ := lookup(c.flags, "profile")
	return slices.DeleteFunc(slices.Clone(c.flags), func(f cli.Flag) bool {
		isShared, _ := lookup(sandboxFlags(), f.Names()[0])
		return sandboxed && isShared
	})
}

func manual() string {
	var page strings.Builder
	roff := strings.NewReplacer("-", `\-`, "…", "...", "\n", " ").Replace
	flags := func(list []cli.Flag) {
		for _, f := range list {
			spelling, meaning := describe(f)
			fmt.Fprintf(&page, ".TP\n\\fB%s\\fR\n%s\n", roff(spelling), roff(meaning))
		}
	}
	fmt.Fprintf(
		&page,
		".TH WS 1\n.SH NAME\nws \\- %s\n.SH SYNOPSIS\n\\fBws\\fR COMMAND [FLAG...] [ARG...]\n.SH COMMANDS\n",
		about,
	)
	for _, c := range commands() {
		fmt.Fprintf(
			&page,
			".SS %s\n%s\n",
			strings.TrimSpace(roff("ws "+c.name+" "+c.args)),
			strings.TrimSpace(roff(c.summary+". "+c.details)),
		)
		flags(ownFlags(c))
	}
	page.WriteString(".SH COMMON FLAGS\n")
	flags(command{}.allFlags())
	page.WriteString(".SH SANDBOX FLAGS\nFor try, shell and mcp.\n")
	flags(sandboxFlags())
	page.WriteString(".SH SEE ALSO\nThe manual in /usr/share/doc/ws.\n")
	return page.String()
}

func TestReferenceIsCurrent(t *testing.T) {
	old, _ := os.ReadFile("../../../docs/cli.md")
	written, _, _ := strings.Cut(string(old), generated)
	pages := map[string]string{
		"../../../docs/cli.md":    written + generated + markdown(),
		"../../../packaging/ws.1": manual(),
	}
	for path, want := range pages {
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%s is out of date; run: go test ./internal/front/cli -run Reference -update", path)
		}
	}
}
