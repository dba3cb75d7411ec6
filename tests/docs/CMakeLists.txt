if(NOT SCATTERD_PYTHON)
  return()
endif()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page ${pages})
  get_filename_component(name ${page} NAME_WE)
  scatterd_python_test(docs_${name} tests/docs/examples.py ${test_prefix} ${page})
  set_tests_properties(docs_${name} PROPERTIES FIXTURES_REQUIRED installed)
endforeach()
set_tests_properties(docs_pytorch docs_guide-graph docs_guide-recommender
                     PROPERTIES LABELS "python;slow")

scatterd_python_test(docs_runner -m pytest -q -p no:cacheprovider tests/docs)
set_property(TEST docs_runner APPEND PROPERTY ENVIRONMENT PREFIX=${test_prefix})
set_tests_properties(docs_runner PROPERTIES FIXTURES_REQUIRED installed)
