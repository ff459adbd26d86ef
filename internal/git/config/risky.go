package config

import (
	"slices"
	"strings"
)

// harmless lists, by section, the settings known not to make git run anything. Git has too many settings that do, and
// gains more, for a list of those to be safe. "*" is a whole section.
var harmless = map[string]string{
	"core": "repositoryformatversion filemode bare logallrefupdates ignorecase symlinks " +
		"precomposeunicode autocrlf eol safecrlf sparsecheckout sparsecheckoutcone untrackedcache " +
		"splitindex commitgraph abbrev quotepath whitespace compression longpaths sharedrepository",
	"user":      "name email signingkey useconfigonly",
	"author":    "*",
	"committer": "*",
	"color":     "*",
	"advice":    "*",
	"branch": "remote pushremote merge rebase description autosetupmerge autosetuprebase sort " +
		"vscode-merge-base",
	"remote": "url pushurl fetch push tagopt mirror prune promisor partialclonefilter pushdefault " +
		"gh-resolved",
	"submodule":   "url active branch",
	"extensions":  "objectformat worktreeconfig refstorage partialclone relativeworktrees",
	"index":       "*",
	"feature":     "*",
	"pack":        "*",
	"pull":        "rebase ff",
	"push":        "default autosetupremote followtags",
	"fetch":       "prune prunetags",
	"init":        "defaultbranch",
	"rebase":      "autostash autosquash updaterefs",
	"merge":       "ff conflictstyle",
	"diff":        "algorithm renames",
	"rerere":      "*",
	"gc":          "auto",
	"maintenance": "auto",
	"commit":      "gpgsign verbose",
	"tag":         "gpgsign sort",
	"lfs":         "repositoryformatversion",
}

// RiskySettings names the settings in after, and not in before, that could make git run a program. If the file is a
// submodule's, core.worktree is allowed.
func RiskySettings(before, after []byte, submodule bool) (names []string) {
	old, _ := parse(before) // unreadable means that nothing counts as old
	settings, err := parse(after)
	if err != nil {
		return []string{"text that ws can't parse"}
	}
	for _, s := range settings {
		risky := !s.hasHarmlessKey(submodule) || mayNameHelper(s.value)
		if risky && !slices.Contains(old, s) {
			names = append(names, s.name())
		}
	}
	return names
}

func (s setting) hasHarmlessKey(submodule bool) bool {
	if submodule && s.section == "core" && s.key == "worktree" {
		return true
	}
	keys := strings.Fields(harmless[s.section])
	return slices.Contains(keys, s.key) || slices.Contains(keys, "*")
}

// mayNameHelper reports whether a value, taken as a remote, can be a helper program or an option to ssh.
func mayNameHelper(value string) bool {
	namesTransport := strings.Contains(value, "::") && !strings.Contains(value, "[")
	return namesTransport || strings.HasPrefix(value, "ext::") || strings.HasPrefix(value, "-")
}
