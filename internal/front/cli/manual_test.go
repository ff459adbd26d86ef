package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const top = "../../../"

var (
	codeBlock = regexp.MustCompile("(?ms)^```.*?^```")
	heading   = regexp.MustCompile(`(?m)^#+ (.*)`)
	localLink = regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`)
	notInSlug = regexp.MustCompile(`[^a-z0-9 _-]`)
	// wsCall matches the name of a command, and the words after it up to the end of a line, a code span or a pipeline.
	wsCall = regexp.MustCompile("(?m)(?:^(?:\\$ |sudo )?|`|\\$\\()ws ([a-z]+)([^\n`|;&#)]*)")
)

// pages returns the text of each page of the manual, by path.
func pages(t *testing.T) map[string]string {
	paths, _ := filepath.Glob(top + "docs/*.md")
	texts := map[string]string{}
	for _, path := range append(paths, top+"README.md", top+"CHANGELOG.md", top+"CONTRIBUTING.md") {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = string(data)
	}
	return texts
}

// anchors returns the names by which a link can lead to the headings of a page.
func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for path, page := range all {
		for _, link := range localLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
			target, anchor := path, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			if err != nil || anchor != "" && !slices.Contains(anchors(all[target]), anchor) {
				t.Errorf("%s: %s leads nowhere", path, link[0])
			}
		}
		if name := strings.TrimPrefix(path, top); name != "README.md" && !strings.Contains(all[top+"README.md"], name) {
			t.Errorf("the README does not lead to %s", name)
		}
	}
}

// Only the flags right after a command's name are looked up, since later ones may belong to the task.
func TestCommandsInTheManualExist(t *testing.T) {
	flagsOf := map[string][]string{"workspace": nil} // "ws workspace 1" begins what an artifact signs
	for _, c := range commands() {
		flagsOf[c.name] = []string{"--", "--help"}
		for _, f := range c.allFlags() {
			for _, name := range f.Names() {
				flagsOf[c.name] = append(flagsOf[c.name], dashed(name))
			}
		}
	}
	notOutput := regexp.MustCompile("(?ms)^```text.*?^```")
	for path, page := range pages(t) {
		for _, call := range wsCall.FindAllStringSubmatch(notOutput.ReplaceAllString(page, ""), -1) {
			flags, exists := flagsOf[call[1]]
			for _, word := range strings.Fields(call[2]) {
				if !strings.HasPrefix(word, "-") {
					break
				}
				name, _, _ := strings.Cut(word, "=")
				exists = exists && slices.Contains(flags, name)
			}
			if !exists {
				t.Errorf("%s: no such command or flag: %s", path, call[0])
			}
		}
	}
}
