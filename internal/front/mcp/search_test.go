package mcp

import (
	"os/exec"
	"strings"
	"testing"
)

func TestBraces(t *testing.T) {
	cases := map[string]string{
		"*.{md,sh}":     "*.md *.sh",
		"{a,b{c,d}}/e":  "a/e bc/e bd/e",
		"{a,b}{,1}":     "a a1 b b1",
		"{{name}}/a,b}": "{{name}}/a,b}",
		`\{a,b}`:        `\{a,b}`,
		"{a,{b}}":       "a {b}",
		"{a,b":          "{a,b",
	}
	for pattern, want := range cases {
		if got, err := expandBraces(pattern); strings.Join(got, " ") != want || err != nil {
			t.Errorf("%s gave %q, %v", pattern, got, err)
		}
	}
	if _, err := expandBraces(strings.Repeat("{a,b}", 40)); err == nil {
		t.Error("a trillion patterns were accepted")
	}
}

const searchedProject = `cd "$0"; git init -q; git config submodule.recurse true; git config grep.column true
	mkdir -p blank/out src/deep out/lib clone module
	for f in a.md src/b.sh src/deep/c.md out/lib/d.js clone/e module/f kept.log other.log lock
	do echo needle > $f; done
	printf 'out\n*.log\n' > .gitignore; echo 'lock -diff' > .gitattributes; ln -s src link
	git -C clone init -q; git -C module init -q; git -C module add f
	git -C module -c user.name=a -c user.email=a@example.com commit -qm f
	touch blank/new blank/out/made; git add -f kept.log module`

func TestWhatIsNotSearchedIsNeverNoMatch(t *testing.T) {
	c := connect(t, Options{})
	root := c.w.Project().Root()
	must(t, exec.Command("sh", "-ec", searchedProject, root).Run())
	grep := func(paths string, parts ...string) {
		t.Helper()
		c.want("grep", `{"pattern": "needle", "paths": [`+paths+`]}`, parts...)
	}
	grep(``, `a.md:1:needle`, `clone/e:1:`, `module/f:1:`, `kept.log:1:`, `!other.log`, `!d.js`, `grep -a: lock`)
	grep(`"*.{md,sh,none}"`, `"matches":"a.md:1:needle\nsrc/b.sh:1:needle\nsrc/deep/c.md:1:needle\n"`, `!notes`)
	grep(`"**/*.md"`, `"matches":"a.md:1:needle\nsrc/deep/c.md:1:needle\n"`)
	grep(`"clone/e", "module/f"`, `"matches":"clone/e:1:needle\nmodule/f:1:needle\n"`)
	grep(`"src", "other.log", "out/*.js", ":!*.sh"`, `c.md:1:`, `other.log:1:`, `d.js:1:`, `!b.sh`, `!notes`)
	grep(`"`+root+`/out"`, `"matches":"out/lib/d.js:1:needle\n"`)
	grep(`"*.log"`, `"matches":"kept.log:1:needle\n"`, `!notes`)
	grep(`"a.md", "typo"`, `a.md:1:`, `hidden ones: typo`, `!isError`)
	for _, path := range []string{`"typo"`, `"*.js"`, `".env"`, `"link"`, `"link/b.sh"`, `"/usr/bin"`} {
		grep(path, `"isError":true`)
	}
	c.want("grep", `{"pattern": "absent", "paths": ["src"]}`, `no matches`, `!isError`)
	c.want("grep", `{"pattern": "("}`, `"isError":true`, `!sandbox`)

	c.want("glob", `{"pattern": "**/*.{md,sh,js}"}`, `"matches":"a.md\nsrc/b.sh\nsrc/deep/c.md\n"`)
	c.want("glob", `{"pattern": "*/?"}`, `"matches":"clone/e\nmodule/f\n"`)
	c.want("glob", `{"pattern": "out/**"}`, `"matches":"out/lib/d.js\n"`)
	c.want("glob", `{"pattern": "blank/**"}`, `"matches":"blank/new\n"`)
	c.want("glob", `{"pattern": "link"}`, `"matches":"link\n"`)
	c.want("glob", `{"pattern": "link/*"}`, `"isError":true`, `links are not followed`)
	c.want("glob", `{"pattern": "typo/*"}`, `no matches`, `!isError`)
}

func TestSearchingBracketsAndWhatOnlyASubmoduleTracks(t *testing.T) {
	c := connect(t, Options{})
	const script = `cd "$0"; git init -q; git init -q module; mkdir -p 'app/[id]' module/lib; echo lib > .gitignore
		echo needle | tee 'app/[id]/page.tsx' module/lib/tracked module/lib/untracked; git -C module add lib/tracked
		git -C module -c user.name=a -c user.email=a@example.com commit -qm first; git submodule -q add ./module`
	must(t, exec.Command("sh", "-ec", script, c.w.Project().Root()).Run())
	c.want("grep", `{"pattern": "needle"}`, `"matches":"app/[id]/page.tsx:1:needle\nmodule/lib/tracked:1:needle\n"`)
	c.want("grep", `{"pattern": "needle", "paths": ["*/tracked"]}`, `module/lib/tracked:1:`, `!notes`)
	c.want("glob", `{"pattern": "**/*tracked"}`, `"matches":"module/lib/tracked\n"`)
	c.want("grep", `{"pattern": "needle", "paths": ["app/[id]/*.tsx"]}`, `page.tsx:1:`, `!notes`)
	c.want("glob", `{"pattern": "app/[id]/*"}`, `"matches":"app/[id]/page.tsx\n"`)
}

func TestSearchingAProjectThatAnOuterRepositoryIgnores(t *testing.T) {
	c := connect(t, Options{})
	const script = `cd "$0"; git init -q ..; echo '*' > ../.gitignore; echo needle | tee a b; echo b > .gitignore`
	must(t, exec.Command("sh", "-ec", script, c.w.Project().Root()).Run())
	c.want("grep", `{"pattern": "needle"}`, `"matches":"a:1:needle\n"`)
	c.want("glob", `{"pattern": "?"}`, `"matches":"a\n"`)
}
