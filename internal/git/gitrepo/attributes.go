package gitrepo

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitcmd"
)

// MergeRule says how a file is merged, according to the repository's attributes. The zero rule merges by line.
type MergeRule struct {
	Refusal string // why the file is never merged; "" if it can be
	Union   bool   // lines that collide are all kept
	// Normalize means that git does not tell CRLF from LF in the file. Ending is then the line ending that git would
	// write, or "" if that depends on the machine.
	Normalize bool
	Ending    string
}

// MergeRules returns the rules of real files by path. Each rule comes from the innermost repository that holds the
// file.
func (r Repo) MergeRules(ctx context.Context, paths []string) (map[string]MergeRule, error) {
	byTop := map[string][]string{}
	for _, path := range paths {
		if r.Top != "" && fsx.Beneath(path, r.Top) && r.Owner(path, false) == "" {
			top := Around(fsx.Parent(path), "", r.env).Top
			byTop[top] = append(byTop[top], path[len(top)+1:])
		}
	}
	rules := map[string]MergeRule{}
	for top, names := range byTop {
		if err := r.At(top).readMergeRules(ctx, names, rules); err != nil {
			return rules, err
		}
	}
	return rules, nil
}

func (r Repo) readMergeRules(ctx context.Context, names []string, rules map[string]MergeRule) error {
	listed, err := r.Git().List(ctx, "config", "-z", "--get-regexp", `^(core\.autocrlf|merge\.default)$`)
	if err != nil && !gitcmd.ExitedWith(err, 1) { // which means that neither is set
		return err
	}
	config := map[string]string{}
	for _, setting := range listed {
		key, value, hasValue := strings.Cut(setting, "\n")
		config[key] = value
		if !hasValue {
			config[key] = "true"
		}
	}
	out, err := r.Git().Run(ctx, gitcmd.Joined(names), "check-attr", "-z", "--stdin", "merge", "text", "eol")
	const perFile = 9 // for each attribute: the file, its name and its value
	for fields := range slices.Chunk(strings.Split(out, "\x00"), perFile) {
		if len(fields) == perFile {
			rules[r.Top+"/"+fields[0]] = mergeRule(fields[2], fields[5], fields[8], config)
		}
	}
	return err
}

func mergeRule(driver, isText, eol string, config map[string]string) (rule MergeRule) {
	if driver == "unspecified" {
		driver = cmp.Or(config["merge.default"], "text")
	}
	switch driver {
	case "set", "text":
	case "union":
		rule.Union = true
	case "unset", "binary":
		rule.Refusal = "its attributes say not to merge it"
	default:
		rule.Refusal = "it has the merge driver " + text.Line(driver) + ", which ws does not run"
	}
	if isText == "unset" {
		return rule
	}
	rule.Ending = map[string]string{"crlf": "\r\n", "lf": "\n"}[eol]
	autocrlf := !isFalse(config["core.autocrlf"])
	rule.Normalize = isText != "unspecified" || rule.Ending != "" || autocrlf
	return rule
}

func isFalse(setting string) bool {
	return slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(setting))
}

// Merge is diff.Merge under the rule.
func (rule MergeRule) Merge(base, mine, theirs []byte, prefer diff.Side) (merged []byte, conflicts int) {
	merged, conflicts = diff.Merge(base, mine, theirs, prefer)
	if conflicts == 0 {
		return merged, 0
	}
	// One side may only have converted the line endings.
	sides := [3][]byte{base, mine, theirs}
	for i := 0; rule.Normalize && i < len(sides); i++ {
		sides[i] = withoutCR(sides[i])
	}
	if rule.Union {
		merged, conflicts = diff.Union(sides[0], sides[1], sides[2]), 0
	} else {
		merged, conflicts = diff.Merge(sides[0], sides[1], sides[2], prefer)
	}
	if rule.Normalize {
		merged = rule.withEndings(merged, mine)
	}
	return merged, conflicts
}

func withoutCR(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) }

// withEndings restores line endings in a merged text. A line that the user's file has keeps the ending that it has
// there. Any other line gets the rule's ending, or else the ending of most of the user's lines.
func (rule MergeRule) withEndings(merged, mine []byte) []byte {
	ending := rule.Ending
	if ending == "" && 2*bytes.Count(mine, []byte("\r\n")) > bytes.Count(mine, []byte("\n")) {
		ending = "\r\n"
	}
	lines := diff.Split(merged)
	edits := diff.Edits(diff.Split(withoutCR(mine)), lines)
	for i := range lines {
		lines[i] = strings.Replace(lines[i], "\n", cmp.Or(ending, "\n"), 1)
	}
	return []byte(strings.Join(diff.Apply(diff.Split(mine), lines, edits), ""))
}
