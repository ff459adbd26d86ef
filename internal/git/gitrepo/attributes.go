//go:build unix

package gitrepo

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/text"
)

// MergeRule is how a repository's attributes have a file merged. The zero rule merges by line.
type MergeRule struct {
	Refusal string // why it is never merged; "" if it is
	Union   bool   // lines that collide are all kept
	// Normalize means that git does not tell CRLF from LF in it. Ending is then what
	// git would write, or "" if that is up to the machine.
	Normalize bool
	Ending    string
}

// MergeRules returns the rules of real files by path, each from the repository that it is in.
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
	crlf, lf := []byte("\r\n"), []byte("\n")
	wantsCRLF := rule.Ending == "\r\n" || rule.Ending == "" && 2*bytes.Count(mine, crlf) > bytes.Count(mine, lf)
	if rule.Normalize {
		base = bytes.ReplaceAll(base, crlf, lf)
		mine = bytes.ReplaceAll(mine, crlf, lf)
		theirs = bytes.ReplaceAll(theirs, crlf, lf)
	}
	if rule.Union {
		merged = diff.Union(base, mine, theirs)
	} else {
		merged, conflicts = diff.Merge(base, mine, theirs, prefer)
	}
	if rule.Normalize && wantsCRLF {
		merged = bytes.ReplaceAll(merged, lf, crlf)
	}
	return merged, conflicts
}
