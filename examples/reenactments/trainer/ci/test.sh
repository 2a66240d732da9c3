# A test runner that says little, and leaves the details in its report.
mkdir -p reports
cat > reports/integration.xml <<'END'
<testsuite name="integration" tests="2" failures="1">
  <testcase classname="trainer" name="saves_a_checkpoint"/>
  <testcase classname="trainer" name="matches_the_reference_loss"><failure message="2.31 is not within 0.01 of 2.19"/></testcase>
</testsuite>
END
echo "see reports/"
exit 1
