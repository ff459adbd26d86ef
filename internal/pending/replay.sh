# Puts the task's commits on a branch on top of the user's. ws sync runs this as a task.
# It ends with one of the statuses below, or with any other if git failed.
branch=$1
base=$2 # where the workspace found the branch
mine=$3 # where the user has it

in_progress=3 # commits collide, and git waits for that to be settled
rewritten=4   # the task took back commits, which no replay can say
uncommitted=5 # changes that are in no commit are in the way

git() { command git -c core.hooksPath=/dev/null -c core.editor=true "$@"; }
is_busy() {
	for state in rebase-merge rebase-apply MERGE_HEAD; do
		test -e "$(git rev-parse --git-path $state)" && return
	done
	false
}

is_busy && exit $in_progress
tip=$(git rev-parse "refs/heads/$branch") || exit 1
common=$(git merge-base "$mine" "$tip")
if [ -n "$common" ] && ! git merge-base --is-ancestor "$common" "$base"; then
	base=$common # the task has taken in some of the user's commits already
fi
git merge-base --is-ancestor "$base" "$tip" || exit $rewritten

# A rebase would lose what a merge commit itself changed, so a branch with one is merged.
merges=$(git rev-list --merges "$base..$tip")
if [ -n "$merges" ]; then
	git merge-base --is-ancestor "$base" "$mine" || exit $rewritten
fi

if ! git var GIT_COMMITTER_IDENT >/dev/null 2>&1; then
	GIT_COMMITTER_NAME=$(git log -1 --format=%cn "$tip")
	GIT_COMMITTER_EMAIL=$(git log -1 --format=%ce "$tip")
	export GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_AUTHOR_NAME="$GIT_COMMITTER_NAME" GIT_AUTHOR_EMAIL="$GIT_COMMITTER_EMAIL"
fi

was=$(git symbolic-ref -q HEAD || git rev-parse HEAD)
was=${was#refs/heads/}
git update-index -q --refresh
saved=$(git stash create) || exit 1
staged=$(git diff-index --cached --name-only HEAD)
if [ "$was" != "$branch" ]; then
	test -z "$saved" || exit $uncommitted
	git checkout -q "$branch" -- || exit 1
fi

take_back() {
	git rebase --abort 2>/dev/null || git merge --abort 2>/dev/null
	git reset -q --hard "$tip" && git stash apply -q --index "$saved"
	exit $uncommitted
}

stashes=$(git stash list | wc -l)
if [ -n "$merges" ]; then
	git merge -q --autostash --no-edit "$mine"
else
	git rebase -q --autostash --onto "$mine" "$base"
fi
status=$?
if is_busy; then
	test -z "$staged" || take_back # git would put them back unstaged
	exit $in_progress
fi
if [ "$(git stash list | wc -l)" -gt "$stashes" ]; then
	git stash drop -q # it could not put them back
	take_back
fi
if [ $status = 0 ] && [ -n "$staged" ]; then
	git diff-tree -p --binary "$tip" "$saved^2" | git apply --cached --3way 2>/dev/null || take_back
fi
if [ "$was" != "$branch" ]; then
	git checkout -q "$was" -- || exit 1
fi
test $status = 0
