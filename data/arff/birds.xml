<labels xmlns="http://mulan.sourceforge.net/labels">
  <label name="wren"/>
  <label name="thrush"/>
</labels>
