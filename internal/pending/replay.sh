# Puts the task's commits on a branch on top of the user's. ws sync runs this as a task.
# It ends with one of the statuses below, or with any other if git failed.
branch=$1
base=$2 # where the workspace found the branch
mine=$3 # where the user has it

in_progress=3 # commits collide, and git waits for that to be settled
rewritten=4   # the task took back commits, which no replay can say
uncommitted=5 # changes that are in no commit are in the way
stashed=7     # it could not put the uncommitted changes back, and they are in the stash

git() { command git -c core.hooksPath=/dev/null -c core.editor=true "$@"; }
is_busy() {
	for state in rebase-merge rebase-apply MERGE_HEAD; do
		test -e "$(git rev-parse --git-path $state)" && return
	done
	false
}

# Git leaves a stash of this name when it can't put the uncommitted changes back itself.
autostashes() { git stash list --format='%gd %gs' | sed -n 's/ autostash$//p'; }
has_left_stash() { test "$(autostashes | wc -l)" -gt "$stashes"; }

checked_out() { git symbolic-ref -q HEAD || git rev-parse HEAD; }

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

began=$(checked_out)
was=${began#refs/heads/}

put_back() {
	if is_busy; then
		git rebase --abort || git merge --abort || git rebase --quit || return
	fi
	if has_left_stash; then
		git stash drop -q "$(autostashes | head -n 1)" || return # $saved has the same
	fi
	git checkout -qf -B "$branch" "$tip" -- || return
	test -z "$saved" || git stash apply -q --index "$saved"
}
take_back() {
	if ! put_back; then
		test -z "$saved" || git stash store -m 'ws sync' "$saved"
		exit $stashed
	fi
	test "$was" = "$branch" || git checkout -q "$was" -- || exit 1
	exit $uncommitted
}

replay() {
	git update-index -q --refresh
	saved=$(git stash create) || exit 1
	staged=$(git diff-index --cached --name-only HEAD)
	if [ "$was" != "$branch" ]; then
		test -z "$saved" || exit $uncommitted
		git checkout -q "$branch" -- || exit 1
	fi

	stashes=$(autostashes | wc -l)
	action="ws sync on $mine" # gitmerge reads this from the branch's log
	if [ -n "$merges" ]; then
		(export GIT_REFLOG_ACTION="$action"; git merge -q --autostash --no-edit "$mine")
	else
		(export GIT_REFLOG_ACTION="$action"; git rebase -q --autostash --onto "$mine" "$base")
	fi
	status=$?
	if has_left_stash; then
		take_back
	fi
	if is_busy; then
		test -z "$staged" || take_back # git would put them back unstaged
		exit $in_progress
	fi
	if [ $status = 0 ] && [ -n "$staged" ]; then
		git diff-tree -p --binary "$tip" "$saved^2" | git apply --cached --3way || take_back
	fi
	if [ "$was" != "$branch" ]; then
		git checkout -q "$was" -- || exit 1
	fi
	test $status = 0
}

replay
