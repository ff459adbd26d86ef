package diff

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func numbered(n int) []string {
	lines := make([]string, n)
	for i := range lines {
		lines[i] = fmt.Sprintln(i)
	}
	return lines
}

func TestEditsLeadFromOneTextToTheOther(t *testing.T) {
	chance := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		var texts [2][]string
		distinct := 1 + chance.IntN(1<<chance.IntN(12))
		for side := range texts {
			for range chance.IntN(1 << chance.IntN(12)) {
				texts[side] = append(texts[side], fmt.Sprintln(chance.IntN(distinct)))
			}
		}
		if got := Apply(texts[0], texts[1], Edits(texts[0], texts[1])); !slices.Equal(got, texts[1]) {
			t.Fatalf("the edits from %q to %q give %q", texts[0], texts[1], got)
		}
	}
}

func shuffled() (a, b []string) {
	a, b = numbered(200_000), numbered(200_000)
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(b), func(i, j int) { b[i], b[j] = b[j], b[i] })
	return a, b
}

func TestAShuffledFileGivesTheSameEditsEachTime(t *testing.T) {
	a, b := shuffled()
	if edits := Edits(a, b); !slices.Equal(edits, Edits(a, b)) || !slices.Equal(Apply(a, b, edits), b) {
		t.Error("the edits differ between runs, or are wrong")
	}
}

func BenchmarkShuffled(b *testing.B) {
	for old, new := shuffled(); b.Loop(); {
		Edits(old, new)
	}
}

// With distinct lines there is one shortest diff, so the two must agree exactly.
func TestMergeAgreesWithGit(t *testing.T) {
	chance, dir, clean := rand.New(rand.NewPCG(2, 2)), t.TempDir(), 0
	const cases = 300
	for range cases {
		base := numbered(chance.IntN(30))
		edited := func() []byte {
			var lines []string
			for i, line := range append(base, "") {
				switch chance.IntN(24) {
				case 0:
				case 1:
					lines = append(lines, fmt.Sprintln("changed", i, chance.IntN(2)))
				case 2:
					lines = append(lines, fmt.Sprintln("added", i, chance.IntN(2)), line)
				default:
					lines = append(lines, line)
				}
			}
			return []byte(strings.Join(lines, ""))
		}
		files := map[string][]byte{"base": []byte(strings.Join(base, "")), "mine": edited(), "theirs": edited()}
		for name, data := range files {
			if err := os.WriteFile(dir+"/"+name, data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		git := exec.Command("git", "merge-file", "-p", "mine", "base", "theirs")
		git.Dir = dir
		want, err := git.Output()
		got, conflicts := Merge(files["base"], files["mine"], files["theirs"], Neither)
		if (conflicts > 0) != (err != nil) || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("merging %q gave %d conflicts and\n%s\ngit gave %v and\n%s", files, conflicts, got, err, want)
		} else if err == nil {
			clean++
		}
	}
	if clean < cases/4 || clean > cases*9/10 {
		t.Errorf("%d of %d cases merged cleanly, which tests too little of one outcome", clean, cases)
	}
}

func FuzzMerge(f *testing.F) {
	f.Add([]byte("a\nb\nc\n"), []byte("x\nb\nc\n"), []byte("a\nb\ny"))
	f.Add([]byte("a\na\n"), []byte("a\n"), []byte("a\na\na\n"))
	f.Fuzz(func(t *testing.T, base, mine, theirs []byte) {
		for _, sides := range [][2][]byte{{mine, base}, {base, mine}, {mine, mine}} {
			if got, conflicts := Merge(base, sides[0], sides[1], Neither); conflicts > 0 || !bytes.Equal(got, mine) {
				t.Fatalf("one change merged to %q with %d conflicts", got, conflicts)
			}
		}
		merged, conflicts := Merge(base, mine, theirs, Neither)
		swapped, conflicts2 := Merge(base, theirs, mine, Neither)
		isAsymmetric := conflicts != conflicts2 || conflicts == 0 && !bytes.Equal(merged, swapped)
		if isAsymmetric || conflicts > 0 && !HasMarkers(merged) {
			t.Fatalf("one way gives %q, the other %q", merged, swapped)
		}
		for _, line := range slices.Concat(Split(mine), Split(theirs)) {
			if !slices.Contains(Split(base), line) && !bytes.Contains(merged, []byte(line)) {
				t.Fatalf("the new line %q is not in %q", line, merged)
			}
		}
	})
}
